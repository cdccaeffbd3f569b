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

// Of a matrix that is not empty. They give a result for each row, or for each column.
struct MatrixReduction {
  void (*along_rows)(const float* x, int64_t rows, int64_t columns, float* y);
  void (*down_columns)(const float* x, int64_t stride, int64_t rows, int64_t columns, float* y);
};

struct RowLoops {
  MatrixReduction sums, maxima;  // NaN is the largest value, here and below
  float (*sum)(const float* x, int64_t count);
  float (*largest_magnitude)(const float* x, int64_t count);
  // The sum of (x - x_centre) (y - y_centre).
  float (*dot)(const float* x, float x_centre, const float* y, float y_centre, int64_t count);
  // For each row of two matrices, the sum of x y.
  void (*dot_rows)(const float* x, const float* y, int64_t rows, int64_t columns, float* sums);
  float (*squared_distance)(const float* x, const float* y, int64_t count);
  Deviations (*deviations)(const float* x, float centre, int64_t count);
  // For each row, the position of its first largest value.
  void (*find_largest)(const float* x, int64_t rows, int64_t columns, int64_t* positions);
  // y may be x. `upcoming` is the row that will be asked for next, to be prefetched.
  SoftmaxNorm (*softmax)(const float* x, float* y, int64_t count, const float* upcoming);
};

const RowLoops& row_loops();

}  // namespace opdock::cpu
