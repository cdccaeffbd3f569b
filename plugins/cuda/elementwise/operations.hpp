// Broadcasting steps that several operators are made of. Each is compiled once, in operations.cu.
#pragma once

#include "elementwise/array.hpp"
#include "opdock/standard/elementwise.hpp"

namespace opdock::cuda {

// Operands have the rank of `y`, and 1 where they repeat. All have one dtype, but where said, `y`
// may be float32 beside short floats: terms that are yet to be summed keep their precision.

// y = a `operation` b, for floats, int32 and int64. `y` may be float32.
void combine(const RunContext& c, Operation operation, const Array& a, const Array& b,
             const Array& y);

// y = factor x
void expand(const RunContext& c, const Array& x, float factor, const Array& y);

// y = x where a equals b, and 0 elsewhere.
void keep_where_equal(const RunContext& c, const Array& x, const Array& a, const Array& b,
                      const Array& y);

}  // namespace opdock::cuda
