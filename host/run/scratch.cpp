#include "host/run/scratch.hpp"

#include <algorithm>

#include "opdock/shape.hpp"

namespace opdock::host {

void* Scratch::take(int64_t size) {
  const int64_t start = used_;
  const int64_t end = dim_sum(start, dim_product(ceil_div(size, OPD_ALIGNMENT), OPD_ALIGNMENT));
  const bool fits = block_.data() != nullptr && end <= block_.capacity();
  std::byte* memory =
      fits ? block_.data() + start : overflow_.emplace_back(allocator_.allocate(size)).data();
  used_ = end;
  return memory;
}

void Scratch::release() {
  const int64_t used = std::exchange(used_, 0);
  if (!overflow_.empty()) {
    for (Buffer& buffer : overflow_) allocator_.discard(std::move(buffer));
    overflow_.clear();
    grow(used);
  }
  is_in_use_.store(false, std::memory_order_release);
}

void Scratch::grow(int64_t size) {
  allocator_.discard(std::move(block_));
  try {
    block_ = allocator_.allocate(size);
  } catch (const Error&) {
    return;  // nothing needs it yet; a kernel that does will be told
  }
}

Scratch& ScratchPool::acquire() {
  for (;;) {
    for (Scratch& scratch : scratches_) {
      if (!scratch.is_in_use_.exchange(true, std::memory_order_acquire)) return scratch;
    }
  }
}

void ScratchPool::even_out() {
  int64_t largest = 0;
  for (const Scratch& scratch : scratches_) largest = std::max(largest, scratch.block_.capacity());
  for (Scratch& scratch : scratches_) {
    if (scratch.block_.capacity() < largest) scratch.grow(largest);
  }
}

}  // namespace opdock::host
