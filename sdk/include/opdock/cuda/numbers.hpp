// float16 and bfloat16 are stored as opdock::Half and BFloat16, and computed with as float. Other
// types stay what they are.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include "opdock/dtype.hpp"

namespace opdock::cuda {

template <class T>
using Wide = std::conditional_t<ShortFloat<T>, float, T>;

template <class T>
__device__ Wide<T> widen(T value) {
  if constexpr (std::is_same_v<T, Half>) {
    return __half2float(__ushort_as_half(value.bits));
  } else {
    return static_cast<Wide<T>>(value);
  }
}

template <class T, class From>
__device__ T narrow(From value) {
  if constexpr (ShortFloat<T> && std::is_same_v<From, double>) {
    return narrow<T>(rounded_to_odd(value));
  } else if constexpr (std::is_same_v<T, Half>) {
    Half half;
    half.bits = __half_as_ushort(__float2half_rn(static_cast<float>(value)));
    return half;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return BFloat16(static_cast<float>(value));
  } else {
    return static_cast<T>(value);
  }
}

// On the host: calls `visitor` with a zero of float, Half or BFloat16.
template <class Visitor>
void visit_floats(DType dtype, Visitor&& visitor) {
  visit_among<float, Half, BFloat16>(dtype, visitor);
}

}  // namespace opdock::cuda
