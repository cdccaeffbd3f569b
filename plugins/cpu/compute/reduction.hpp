// Reductions over axes. Long sums are taken in blocks, and the blocks' sums likewise, so the error
// grows with the logarithm of the length and the result does not depend on the threads.
#pragma once

#include "opdock/kernel.hpp"

namespace opdock::cpu {

enum class Reduction { sum, max };

// `to` has the rank of `from`, and 1 on the axes to reduce. The source also goes to `copy`, if
// there is one, while it is in the cache.
void reduce(const RunContext& c, Reduction reduction, const float* source, const Shape& from,
            float* target, const Shape& to, float* copy = nullptr);

}  // namespace opdock::cpu
