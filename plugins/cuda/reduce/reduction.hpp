// Reductions over axes. The order of the additions depends on the shapes and on alignment alone, so
// a result is the same in every run.
#pragma once

#include "elementwise/array.hpp"

namespace opdock::cuda {

enum class Reduction { sum, sum_of_squares, max };

// y = factor * reduction(x), where `y` has the rank of `x`, and 1 on the axes to reduce. Each is
// one of kFloats; what lies between is float32. They may be the same array.
void reduce(const RunContext& c, Reduction reduction, const Array& x, const Array& y,
            float factor = 1);

}  // namespace opdock::cuda
