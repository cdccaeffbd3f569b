// Elementwise loops that PRelu, Pow and the losses are made of.
#pragma once

#include "simd/map.hpp"

namespace opdock::cpu {

struct ActivationLoops {
  ScalarLoop prelu;              // of x and the slopes
  ScalarLoop prelu_by_scalar;    // a is the slope
  ScalarLoop prelu_gradient;     // of x, dy and the slopes
  ScalarLoop prelu_slope_terms;  // of x and dy
  ScalarLoop exp, log, sqrt, square, cube, inverse_sqrt, inverse_square;
  ScalarLoop logistic_loss, logistic_loss_gradient;  // of logits and targets; the gradient times a
};

const ActivationLoops& activation_loops();

}  // namespace opdock::cpu
