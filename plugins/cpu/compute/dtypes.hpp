// The dtypes that kernels are compiled for. Expansions bring the others to these.
#pragma once

#include "opdock/kernel_entry.hpp"
#include "opdock/standard/widen.hpp"

namespace opdock::cpu {

inline constexpr DTypes kReals = kFloat32 | kFloat64;
inline constexpr DTypes kWideIntegers = kIndex | DType::uint64;
inline constexpr DTypes kWideNumbers = kReals | kWideIntegers;
inline constexpr DTypes kBool = DType::boolean;
inline constexpr DTypes kBytes = DTypes(DType::int8) | DType::uint8;
inline constexpr DTypes kIntegers =
    kWideIntegers | kBytes | DType::int16 | DType::uint16 | DType::uint32;
// All but strings and objects.
inline constexpr DTypes kElements = kIntegers | kReals | kFloat16 | DType::bfloat16 | kBool;

template <class Visit>
void visit_reals(DType dtype, const Visit& visit) {
  visit_among<float, double>(dtype, visit);
}
template <class Visit>
void visit_wide_numbers(DType dtype, const Visit& visit) {
  visit_among<float, double, int32_t, int64_t, uint64_t>(dtype, visit);
}

// Runs an operator that moves or compares elements on numbers that stand for its strings, and
// sort as they do. Its first `string_outputs` outputs become strings again. False if it has none.
bool compute_on_string_numbers(const Expansion& e, int string_outputs);

inline void move_strings(const Expansion& e) { compute_on_string_numbers(e, 1); }

}  // namespace opdock::cpu
