// Nested loops over several tensors at once, as a kernel's argument.
#pragma once

#include <array>

#include "opdock/cuda/divider.hpp"
#include "opdock/shape.hpp"

namespace opdock::cuda {

// Take it as a `const __grid_constant__` parameter, so that no thread makes its own copy.
template <int Tensors>
class Loops {
 public:
  using Offsets = std::array<int64_t, Tensors>;

  // Adds a loop inside the others, and merges it with the last one if all tensors allow that.
  void add(int64_t size, const Offsets& strides) {
    if (size == 1) return;
    count_ *= size;
    bool merges = rank_ > 0;
    for (int i = 0; i < Tensors && merges; ++i) merges = inner_stride(i) == size * strides[i];
    if (merges) size *= sizes_[--rank_].divisor();
    require(rank_ < kMaxRank, "it needs more than ", kMaxRank, " nested loops");
    sizes_[rank_] = Divider(size);
    strides_[rank_++] = strides;
  }

  __host__ __device__ int64_t count() const { return count_; }
  __host__ __device__ int rank() const { return rank_; }
  int64_t size(int loop) const { return sizes_[loop].divisor(); }
  const Offsets& strides(int loop) const { return strides_[loop]; }
  int64_t inner_size() const { return rank_ == 0 ? 1 : size(rank_ - 1); }
  __host__ __device__ int64_t inner_stride(int tensor) const {
    return rank_ == 0 ? 0 : strides_[rank_ - 1][tensor];
  }

  // Where each tensor has the element of this step. A single loop costs no division.
  __device__ Offsets offsets(int64_t step) const {
    Offsets offsets{};
    for (int loop = rank_ - 1; loop > 0; --loop) {
      const Divider::Result parts = sizes_[loop].divide(step);
      advance(offsets, loop, parts.remainder);
      step = parts.quotient;
    }
    advance(offsets, 0, step);
    return offsets;
  }

 private:
  __device__ void advance(Offsets& offsets, int loop, int64_t steps) const {
    for (int i = 0; i < Tensors; ++i) offsets[i] += steps * strides_[loop][i];
  }

  int rank_ = 0;
  int64_t count_ = 1;
  Divider sizes_[kMaxRank];
  Offsets strides_[kMaxRank] = {};
};

}  // namespace opdock::cuda
