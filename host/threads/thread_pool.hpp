// One pool serves the DAG executor and the kernels' loops.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "host/core/function_ref.hpp"

namespace opdock::host {

// Runs numbered tasks, each at most once in a run, without allocating.
class TaskGroup {
 public:
  virtual ~TaskGroup() = default;
  // Returns when these tasks, and all that they spawned, are done. The caller helps.
  virtual void run(std::span<const int32_t> tasks) = 0;
  // From inside a task.
  virtual void spawn(int32_t task) = 0;
};

// Thread-safe. Callbacks must not throw.
class ThreadPool {
 public:
  // Lets a test tool stand between kernels and the threads.
  using Interposer = std::function<std::unique_ptr<ThreadPool>(std::unique_ptr<ThreadPool>)>;

  explicit ThreadPool(int size) : size_(size) {}
  virtual ~ThreadPool() = default;

  // The caller counts as one, so a pool of size 1 starts no thread.
  int size() const { return size_; }

  // Calls body(piece, worker) for every piece in [0, count). While it waits, the caller takes on no
  // other work. No two calls that overlap in time share a worker.
  virtual void for_each(int64_t count, FunctionRef<void(int64_t, int)> body);

  // The group must not outlive the pool.
  virtual std::unique_ptr<TaskGroup> make_group(int32_t task_count,
                                                std::function<void(int32_t)> task) = 0;

 protected:
  // Calls member(0), and member(i) for any other i below `size` that a thread is free for.
  virtual void run_team(int size, FunctionRef<void(int)> member) = 0;
  void set_size(int size) { size_ = size; }

 private:
  int size_;
};

std::unique_ptr<ThreadPool> make_plain_pool(int size);
// Throws in a build without oneTBB.
std::unique_ptr<ThreadPool> make_tbb_pool(int size);

}  // namespace opdock::host
