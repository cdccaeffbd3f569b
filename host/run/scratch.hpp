// Temporary memory for kernels.
#pragma once

#include <atomic>
#include <deque>
#include <vector>

#include "host/core/allocator.hpp"

namespace opdock::host {

// Serves one kernel at a time. It grows to the most that any has asked for.
class Scratch {
 public:
  explicit Scratch(Allocator& allocator) : allocator_(allocator) {}

  void* take(int64_t size);
  // Frees all that has been taken, and hands this object back to its pool.
  void release();

 private:
  friend class ScratchPool;
  void grow(int64_t size);

  Allocator& allocator_;
  std::atomic<bool> is_in_use_{false};
  Buffer block_;
  int64_t used_ = 0;
  std::vector<Buffer> overflow_;
};

// One Scratch for each kernel that can run at the same time.
class ScratchPool {
 public:
  void reserve(size_t count, Allocator& allocator) {
    while (scratches_.size() < count) scratches_.emplace_back(allocator);
  }

  // Thread-safe.
  Scratch& acquire();
  // Between runs: makes each as large as the largest, so that it does not matter who gets which.
  void even_out();

 private:
  std::deque<Scratch> scratches_;
};

}  // namespace opdock::host
