#pragma once

#include <vector>

#include "host/core/allocator.hpp"
#include "opdock/shape.hpp"

namespace opdock::host {

// Temporary memory for kernels that run one after another. It grows to the most that any of them
// has asked for, and from then on allocates nothing.
class Scratch {
 public:
  explicit Scratch(Allocator& allocator) : allocator_(&allocator) {}

  void* take(int64_t size) {
    const int64_t start = used_;
    const int64_t end = dim_sum(start, dim_product(ceil_div(size, OPD_ALIGNMENT), OPD_ALIGNMENT));
    const bool fits = block_.data() != nullptr && end <= block_.capacity();
    std::byte* memory =
        fits ? block_.data() + start : overflow_.emplace_back(allocator_->allocate(size)).data();
    used_ = end;
    return memory;
  }

  // Frees all that has been taken.
  void reset() {
    const int64_t used = std::exchange(used_, 0);
    if (overflow_.empty()) return;
    overflow_.clear();
    block_ = {};
    block_ = allocator_->allocate(used);
  }

 private:
  Allocator* allocator_;
  Buffer block_;
  int64_t used_ = 0;
  std::vector<Buffer> overflow_;
};

}  // namespace opdock::host
