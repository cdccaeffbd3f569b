// Every formula. A back end includes opdock/standard/formula.hpp, and then this file inside a
// namespace of its own, in which it has defined:
//
// - `Real`, one or more floats, which a float converts to, with + - * / < and >;
// - select(comparison, a, b), abs, sqrt, exp, expm1, log, tanh, sigmoid, normal_cdf and
//   normal_density, which treat NaN and infinities as the C library does;
// - OPDOCK_FORMULA, which makes a function static and lets it compute with Reals.

// NaN stays NaN.
OPDOCK_FORMULA Real clamp(Real x, Real low, Real high) {
  return select(x < low, low, select(x > high, high, x));
}

#include "opdock/standard/formulas/abs.inc"
#include "opdock/standard/formulas/clip.inc"
#include "opdock/standard/formulas/elu.inc"
#include "opdock/standard/formulas/exp.inc"
#include "opdock/standard/formulas/gelu.inc"
#include "opdock/standard/formulas/leaky_relu.inc"
#include "opdock/standard/formulas/linear.inc"
#include "opdock/standard/formulas/log.inc"
#include "opdock/standard/formulas/relu.inc"
#include "opdock/standard/formulas/sigmoid.inc"
#include "opdock/standard/formulas/sqr.inc"
#include "opdock/standard/formulas/sqrt.inc"
#include "opdock/standard/formulas/tanh.inc"

// Calls visit(F()) for each.
template <class Visit>
void for_each_formula(const Visit& visit) {
  [&](auto... formulas) { (visit(formulas), ...); }(Abs(), Clip(), Elu(), Exp(), FastGelu(), Gelu(),
                                                    LeakyRelu(), Log(), Negative(), Relu(), Scale(),
                                                    Sigmoid(), Sqr(), Sqrt(), Tanh());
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
