// Threads for testing kernels: the real ones, or any number of them acted out by the caller.
#pragma once

#include <atomic>

#include "host/threads/thread_pool.hpp"

namespace opdock::conformance {

class ScriptedPool final : public host::ThreadPool {
 public:
  explicit ScriptedPool(std::unique_ptr<host::ThreadPool> real)
      : ThreadPool(real->size()), real_(std::move(real)) {}

  // Plans that are made from now on see so many threads, or with 0 the real ones. The caller then
  // runs all pieces itself, and from the last to the first if it acts as several threads. So a
  // kernel that relies on their order, or on few workers, fails every time.
  void act_as(int threads) {
    is_acting_ = threads > 0;
    set_size(is_acting_ ? threads : real_->size());
  }

  // Whether a loop has had fewer than three pieces since the last call.
  bool take_short_loop() { return has_short_loop_.exchange(false); }

  void for_each(int64_t count, host::FunctionRef<void(int64_t, int)> body) override {
    if (count > 0 && count < 3) has_short_loop_ = true;
    if (!is_acting_) return real_->for_each(count, body);
    for (int64_t turn = 0; turn < count; ++turn)
      body(size() == 1 ? turn : count - 1 - turn, size() - 1 - static_cast<int>(turn % size()));
  }

  std::unique_ptr<host::TaskGroup> make_group(int32_t task_count,
                                              std::function<void(int32_t)> task) override {
    return real_->make_group(task_count, std::move(task));
  }

 private:
  void run_team(int, host::FunctionRef<void(int)> member) override { member(0); }

  std::unique_ptr<host::ThreadPool> real_;
  bool is_acting_ = false;
  std::atomic<bool> has_short_loop_{false};
};

}  // namespace opdock::conformance
