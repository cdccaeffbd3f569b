// Activations and other functions of one value. A gradient loop takes the forward result y, or the
// input x where its name says so, and then dy.
#pragma once

#include "simd/map.hpp"

namespace opdock::cpu {

struct ActivationLoops {
  ScalarLoop relu, relu_gradient;
  ScalarLoop leaky_relu, leaky_relu_gradient;  // a is the slope
  ScalarLoop prelu;                            // of x and the slopes
  ScalarLoop prelu_gradient;                   // of x, dy and the slopes
  ScalarLoop prelu_slope_terms;                // of x and dy
  ScalarLoop elu, elu_gradient;                // a is alpha
  ScalarLoop clip, clip_gradient;              // to [a, b]
  ScalarLoop sigmoid, sigmoid_gradient;
  ScalarLoop tanh, tanh_gradient;
  ScalarLoop gelu, gelu_gradient_of_x;
  ScalarLoop fast_gelu, fast_gelu_gradient_of_x;
  ScalarLoop abs, abs_gradient_of_x;
  ScalarLoop exp, log, sqrt, square, negative;
  ScalarLoop cube, inverse_sqrt, inverse_square;
  ScalarLoop logistic_loss, logistic_loss_gradient;  // of logits and targets; the gradient times a
};

const ActivationLoops& activation_loops();

}  // namespace opdock::cpu
