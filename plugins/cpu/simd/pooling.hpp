// Max pooling with a 2 x 2 window and stride 2, the commonest kind.
#pragma once

#include <cstdint>

namespace opdock::cpu {

// x has 2 * rows rows of 2 * width floats, and y has `rows` of `width`.
struct PoolingLoops {
  void (*halve)(const float* x, float* y, int64_t rows, int64_t width);
  void (*halve_gradient)(const float* x, const float* y, const float* dy, float* dx, int64_t rows,
                         int64_t width);
};

const PoolingLoops& pooling_loops();

}  // namespace opdock::cpu
