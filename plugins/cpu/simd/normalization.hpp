// Loops for the normalizations. a to d are the scalars.
#pragma once

#include "simd/map.hpp"

namespace opdock::cpu {

// Element i is the sum of first[i + k * stride], or of their squares, for each k below `taps`.
struct WindowSum {
  const float* first;
  int64_t stride;
  int64_t taps;
  bool squares;
};

struct NormalizationLoops {
  void (*sum_windows)(const WindowSum& window, float* sums, int64_t count);
  // With scale = a + b sum:
  ScalarLoop respond;         // sum, x -> x scale^-c, scale
  ScalarLoop response_terms;  // sum, y, dy -> dy scale^-c, dy y / scale
  ScalarLoop add_product;     // x + a y z
  ScalarLoop affine;          // ((x - a) b + c) y + z
  // x, dy, gamma, dgamma, dbeta -> dy gamma, dgamma + ((x - a) b + c) dy, dbeta + dy
  ScalarLoop add_affine_terms;
  ScalarLoop add_deviation;   // sum, squares, x, centre -> both, with x - centre taken in
  ScalarLoop scaled_product;  // x a y
};

const NormalizationLoops& normalization_loops();

}  // namespace opdock::cpu
