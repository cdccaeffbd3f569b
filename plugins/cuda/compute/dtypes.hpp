// Sets of dtypes, and choosing among them.
#pragma once

#include "opdock/cuda/numbers.hpp"
#include "opdock/cuda/registry.hpp"

namespace opdock::cuda {

// Expansions bring the short integers to these.
inline constexpr DTypes kNumbers = kFloats | kFloat64 | kIndex;
inline constexpr DTypes kIntegers = kIndex | DType::int8 | DType::int16 | DType::uint8 |
                                    DType::uint16 | DType::uint32 | DType::uint64;
// All but strings and objects.
inline constexpr DTypes kElements = kNumbers | kIntegers | DType::boolean;

template <class Visitor>
void visit_numbers(DType dtype, const Visitor& visitor) {
  visit_among<float, Half, BFloat16, double, int32_t, int64_t>(dtype, visitor);
}

// For kernels that only move elements: an unsigned type of the dtype's size.
template <class Visitor>
void visit_word(DType dtype, const Visitor& visitor) {
  switch (size_of(dtype)) {
    case 1: return visitor(uint8_t{});
    case 2: return visitor(uint16_t{});
    case 4: return visitor(uint32_t{});
    default: return visitor(uint64_t{});
  }
}

// In device code, for one kernel that serves all dtypes.
template <class Visitor>
__device__ void visit_on_device(DType dtype, const Visitor& visitor) {
  switch (dtype) {
    case DType::float16: return visitor(Half{});
    case DType::float32: return visitor(float{});
    case DType::float64: return visitor(double{});
    case DType::int8: return visitor(int8_t{});
    case DType::int16: return visitor(int16_t{});
    case DType::int32: return visitor(int32_t{});
    case DType::int64: return visitor(int64_t{});
    case DType::uint8: return visitor(uint8_t{});
    case DType::uint16: return visitor(uint16_t{});
    case DType::uint32: return visitor(uint32_t{});
    case DType::uint64: return visitor(uint64_t{});
    case DType::bfloat16: return visitor(BFloat16{});
    default: return visitor(bool{});
  }
}

}  // namespace opdock::cuda
