// Elementwise loops over other dtypes than float32, or by way of them.
#pragma once

#include "opdock/dtype.hpp"
#include "opdock/standard/elementwise.hpp"

namespace opdock::cpu {

using CastLoop = void (*)(const void* source, void* target, int64_t count);

// An operand that repeats is one element. The result may be an operand that does not.
using TypedLoop = void (*)(const void* a, bool repeats_a, const void* b, bool repeats_b,
                           void* result, int64_t count);

CastLoop cast_loop(DType from, DType to);
// For int32, int64 and float64.
TypedLoop typed_loop(Operation operation, DType dtype);
// Of float32, with the special cases of std::pow.
TypedLoop power_loop();

}  // namespace opdock::cpu
