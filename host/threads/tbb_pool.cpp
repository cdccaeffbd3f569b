// The pool on oneTBB, which shares its workers with the rest of a program that uses oneTBB too.
#include "host/threads/thread_pool.hpp"

#ifdef OPDOCK_WITH_TBB

#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>
#include <tbb/task_group.h>

#include <algorithm>

namespace opdock::host {
namespace {

class TbbGroup final : public TaskGroup {
 public:
  TbbGroup(tbb::task_arena& arena, std::function<void(int32_t)> task)
      : arena_(arena), task_(std::move(task)) {}
  ~TbbGroup() noexcept override {}  // tbb::task_group's throws only if it has not been waited for

  void run(std::span<const int32_t> tasks) override {
    arena_.execute([&] {
      for (const int32_t task : tasks) spawn(task);
      group_.wait();
    });
  }
  void spawn(int32_t task) override {
    group_.run([this, task] { task_(task); });
  }

 private:
  tbb::task_arena& arena_;
  std::function<void(int32_t)> task_;
  tbb::task_group group_;
};

class TbbPool final : public ThreadPool {
 public:
  // Asked for more threads than it will start, oneTBB prints a warning.
  explicit TbbPool(int size)
      : ThreadPool(size), arena_(std::min(size, tbb::info::default_concurrency())) {}

  std::unique_ptr<TaskGroup> make_group(int32_t, std::function<void(int32_t)> task) override {
    return std::make_unique<TbbGroup>(arena_, std::move(task));
  }

 protected:
  void run_team(int size, FunctionRef<void(int)> member) override {
    arena_.execute([&] {
      tbb::this_task_arena::isolate(
          [&] { tbb::parallel_for(0, size, member, tbb::simple_partitioner()); });
    });
  }

 private:
  tbb::task_arena arena_;
};

}  // namespace

std::unique_ptr<ThreadPool> make_tbb_pool(int size) { return std::make_unique<TbbPool>(size); }

}  // namespace opdock::host

#else

#include "opdock/error.hpp"

std::unique_ptr<opdock::host::ThreadPool> opdock::host::make_tbb_pool(int) {
  fail("this build has no oneTBB");
}

#endif
