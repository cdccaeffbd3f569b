// Every formula. A back end includes opdock/standard/formula.hpp, and then this file inside a
// namespace of its own, in which it has defined:
//
// - `Real`, one or more floats, which a float converts to, with + - * / < and >;
// - select(comparison, a, b), abs, sigmoid, normal_cdf, normal_density and the OPDOCK_C_FUNCTIONS,
//   which treat NaN and infinities as the C library does;
// - OPDOCK_FORMULA, which makes a function static and lets it compute with Reals.

// NaN stays NaN.
OPDOCK_FORMULA Real clamp(Real x, Real low, Real high) {
  return select(x < low, low, select(x > high, high, x));
}

#include "opdock/standard/formulas/abs.inc"
#include "opdock/standard/formulas/celu.inc"
#include "opdock/standard/formulas/clip.inc"
#include "opdock/standard/formulas/elu.inc"
#include "opdock/standard/formulas/erf.inc"
#include "opdock/standard/formulas/exp.inc"
#include "opdock/standard/formulas/expm1.inc"
#include "opdock/standard/formulas/gelu.inc"
#include "opdock/standard/formulas/hard_sigmoid.inc"
#include "opdock/standard/formulas/hyperbolic.inc"
#include "opdock/standard/formulas/leaky_relu.inc"
#include "opdock/standard/formulas/linear.inc"
#include "opdock/standard/formulas/log.inc"
#include "opdock/standard/formulas/log1p.inc"
#include "opdock/standard/formulas/reciprocal.inc"
#include "opdock/standard/formulas/relu.inc"
#include "opdock/standard/formulas/rounding.inc"
#include "opdock/standard/formulas/selu.inc"
#include "opdock/standard/formulas/sigmoid.inc"
#include "opdock/standard/formulas/softplus.inc"
#include "opdock/standard/formulas/softsign.inc"
#include "opdock/standard/formulas/sqr.inc"
#include "opdock/standard/formulas/sqrt.inc"
#include "opdock/standard/formulas/swish.inc"
#include "opdock/standard/formulas/tanh.inc"
#include "opdock/standard/formulas/thresholds.inc"
#include "opdock/standard/formulas/trigonometric.inc"

// Calls visit(F()) for each.
template <class Visit>
void for_each_formula(const Visit& visit) {
  [&]<class... F>(std::tuple<F...>) {
    (visit(F()), ...);
  }(std::tuple<Abs, Acos, Acosh, Asin, Asinh, Atan, Atanh, Ceil, Celu, Clip, Cos, Cosh, Elu, Erf,
               Exp, Expm1, FastGelu, Floor, Gelu, HardSigmoid, HardSwish, LeakyRelu, Log, Log1p,
               Mish, Negative, Reciprocal, Relu, Round, Scale, Selu, Shrink, Sigmoid, Sign, Sin,
               Sinh, Softplus, Softsign, Sqr, Sqrt, Swish, Tan, Tanh, ThresholdedRelu>());
}

template <class F>
inline constexpr bool kHasGradient = requires { &F::gradient; };

// These two hand a formula as many of the constants as it takes.
template <class F>
OPDOCK_FORMULA Real value_of(Real x, [[maybe_unused]] Real first, [[maybe_unused]] Real second) {
  if constexpr (std::is_invocable_v<decltype(F::value), Real>) {
    return F::value(x);
  } else if constexpr (std::is_invocable_v<decltype(F::value), Real, Real>) {
    return F::value(x, first);
  } else {
    return F::value(x, first, second);
  }
}

template <class F>
OPDOCK_FORMULA Real gradient_of(Real a, Real b, [[maybe_unused]] Real first,
                                [[maybe_unused]] Real second) {
  if constexpr (std::is_invocable_v<decltype(F::gradient), Real, Real>) {
    return F::gradient(a, b);
  } else if constexpr (std::is_invocable_v<decltype(F::gradient), Real, Real, Real>) {
    return F::gradient(a, b, first);
  } else {
    return F::gradient(a, b, first, second);
  }
}
