#include "host/threads/thread_pool.hpp"

#include <algorithm>
#include <atomic>

#include "host/core/limits.hpp"

namespace opdock::host {

// Each worker starts on its own run of pieces, so that from one loop to the next it tends to meet
// the data that is in its cache. Then it helps the others.
void ThreadPool::for_each(int64_t count, FunctionRef<void(int64_t, int)> body) {
  const int team = static_cast<int>(std::min<int64_t>(size_, count));
  if (team <= 1) {
    for (int64_t piece = 0; piece < count; ++piece) body(piece, 0);
    return;
  }
  struct alignas(64) Share {
    int64_t next;
    int64_t end;
  };
  Share shares[kMaxThreads];
  for (int i = 0; i < team; ++i) shares[i] = {count * i / team, count * (i + 1) / team};

  run_team(team, [&](int worker) {
    for (int i = 0; i < team; ++i) {
      Share& share = shares[(worker + i) % team];
      const std::atomic_ref<int64_t> next(share.next);
      while (next.load(std::memory_order_relaxed) < share.end) {
        const int64_t piece = next.fetch_add(1, std::memory_order_relaxed);
        if (piece < share.end) body(piece, worker);
      }
    }
  });
}

}  // namespace opdock::host
