// Loops that reduce a run of floats.
#pragma once

#include <cstdint>

namespace opdock::cpu {

// The logarithm of a probability is (logit - peak) - log(sum).
struct SoftmaxNorm {
  float peak;
  float sum;
};

// The sums of x - centre, and of its squares.
struct Deviations {
  double sum;
  double squares;
};

struct RowLoops {
  float (*sum)(const float* x, int64_t count);
  float (*max)(const float* x, int64_t count);                // NaN wins
  float (*largest_magnitude)(const float* x, int64_t count);  // likewise
  // The sum of (x - x_centre) (y - y_centre).
  float (*dot)(const float* x, float x_centre, const float* y, float y_centre, int64_t count);
  float (*squared_distance)(const float* x, const float* y, int64_t count);
  Deviations (*deviations)(const float* x, float centre, int64_t count);
  // y may be x. `upcoming` is the row that will be asked for next, to be prefetched.
  SoftmaxNorm (*softmax)(const float* x, float* y, int64_t count, const float* upcoming);
};

const RowLoops& row_loops();

}  // namespace opdock::cpu
