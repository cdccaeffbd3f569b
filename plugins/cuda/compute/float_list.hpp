#pragma once

#include "opdock/cuda/memory.hpp"
#include "opdock/cuda/numbers.hpp"

namespace opdock::cuda {

// Floats whose dtype is a flag, for small arguments such as weights and statistics. They may then
// differ in dtype from the large ones, without more versions of a kernel.
struct FloatList {
  void* data = nullptr;  // null for an argument that is absent
  DType dtype = DType::float32;

  static FloatList of(const Tensor& tensor) { return {address_of(tensor), tensor.dtype()}; }
  static FloatList input(const RunContext& c, int index) {
    return c.has_input(index) ? of(c.input(index)) : FloatList{};
  }
  static FloatList output(const RunContext& c, int index) {
    return c.wants(index) ? of(c.output(index)) : FloatList{};
  }

  __device__ float operator[](int64_t position) const {
    if (dtype == DType::float32) return static_cast<const float*>(data)[position];
    return dtype == DType::float16 ? widen(static_cast<const Half*>(data)[position])
                                   : widen(static_cast<const BFloat16*>(data)[position]);
  }
  __device__ void set(int64_t position, float value) const {
    if (dtype == DType::float32) {
      static_cast<float*>(data)[position] = value;
    } else if (dtype == DType::float16) {
      static_cast<Half*>(data)[position] = narrow<Half>(value);
    } else {
      static_cast<BFloat16*>(data)[position] = narrow<BFloat16>(value);
    }
  }
};

}  // namespace opdock::cuda
