// Elementwise loops over other dtypes than float32, or by way of them.
#pragma once

#include "opdock/dtype.hpp"
#include "opdock/standard/elementwise.hpp"

namespace opdock::cpu {

using CastLoop = void (*)(const void* source, void* target, int64_t count);

// An operand that repeats is one element. The result may be an operand that does not.
using TypedLoop = void (*)(const void* a, bool repeats_a, const void* b, bool repeats_b,
                           void* result, int64_t count);

// NaN wins a maximum and a minimum. The comparisons give bools.
enum class Relation { maximum, minimum, equal, less, less_or_equal };
enum class BitOperation { both, either, one };

// Null for a pair that is rare enough to do without vectors.
CastLoop vector_cast_loop(DType from, DType to);
// These two are for int32, int64, uint64 and float64, and the second for float32 too.
TypedLoop typed_loop(Operation operation, DType dtype);
TypedLoop relation_loop(Relation relation, DType dtype);
// For elements of 1, 4 or 8 bytes.
TypedLoop bits_loop(BitOperation operation, int64_t size);
// Of float32, with the special cases of std::pow.
TypedLoop power_loop();

}  // namespace opdock::cpu
