#include "simd/activations.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/activations.cpp"
#include <hwy/foreach_target.h>

#include "simd/functions-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {
namespace {

using S = const Scalars&;

HWY_INLINE V relu(S, V x) { return hn::IfThenZeroElse(x < zeros(), x); }
HWY_INLINE V relu_gradient(S, V y, V dy) { return hn::IfThenElseZero(y > zeros(), dy); }

HWY_INLINE V prelu(S, V x, V slope) { return hn::IfThenElse(x < zeros(), slope * x, x); }
HWY_INLINE V prelu_gradient(S, V x, V dy, V slope) {
  return hn::IfThenElse(x > zeros(), dy, slope * dy);
}
HWY_INLINE V prelu_slope_terms(S, V x, V dy) { return hn::IfThenZeroElse(x > zeros(), x * dy); }

HWY_INLINE V leaky_relu(S s, V x) { return prelu(s, x, splat(s.a)); }
HWY_INLINE V leaky_relu_gradient(S s, V y, V dy) {
  return hn::IfThenElse(y < zeros(), splat(s.a) * dy, dy);
}

HWY_INLINE V elu(S s, V x) {
  return hn::IfThenElse(x < zeros(), splat(s.a) * expm1_of_nonpositive(x), x);
}
HWY_INLINE V elu_gradient(S s, V y, V dy) {
  return hn::IfThenElse(y > zeros(), dy, dy * (y + splat(s.a)));
}

HWY_INLINE V clip(S s, V x) {
  return hn::IfThenElse(x < splat(s.a), splat(s.a), hn::IfThenElse(x > splat(s.b), splat(s.b), x));
}
HWY_INLINE V clip_gradient(S s, V y, V dy) {
  return hn::IfThenElseZero(hn::And(y > splat(s.a), y < splat(s.b)), dy);
}

HWY_INLINE V sigmoid_of(S, V x) { return sigmoid(x); }
HWY_INLINE V sigmoid_gradient(S, V y, V dy) { return dy * y * (splat(1) - y); }

HWY_INLINE V tanh_of(S, V x) { return tanh(x); }
HWY_INLINE V tanh_gradient(S, V y, V dy) { return dy * hn::NegMulAdd(y, y, splat(1)); }

HWY_INLINE V gelu(S, V x) { return x * normal_cdf(x); }
HWY_INLINE V gelu_gradient(S, V x, V dy) {
  constexpr float kPeak = std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;
  const V density = splat(kPeak) * exp_of_nonpositive(splat(-0.5F) * x * x);
  return dy * hn::MulAdd(x, density, normal_cdf(x));
}

// (1 + tanh(u)) / 2 is sigmoid(2u).
constexpr float kGeluLinear = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
constexpr float kGeluCubic = 0.044715F * kGeluLinear;

HWY_INLINE V gelu_gate(V x) {
  return sigmoid(x * hn::MulAdd(splat(kGeluCubic) * x, x, splat(kGeluLinear)));
}
HWY_INLINE V fast_gelu(S, V x) { return x * gelu_gate(x); }
HWY_INLINE V fast_gelu_gradient(S, V x, V dy) {
  const V gate = gelu_gate(x);
  const V near = bounded(x, -100, 100);  // further out the gate is flat, and x^3 could overflow
  const V slope = hn::MulAdd(splat(3 * kGeluCubic) * near, near, splat(kGeluLinear));
  return dy * hn::MulAdd(near * slope, gate * (splat(1) - gate), gate);
}

HWY_INLINE V abs(S, V x) { return hn::Abs(x); }
HWY_INLINE V abs_gradient(S, V x, V dy) {
  return hn::IfThenElse(x < zeros(), hn::Neg(dy), hn::IfThenElseZero(x > zeros(), dy));
}

HWY_INLINE V exp_of(S, V x) { return exp(x); }
HWY_INLINE V log_of(S, V x) { return log(x); }
HWY_INLINE V sqrt(S, V x) { return hn::Sqrt(x); }
HWY_INLINE V square(S, V x) { return x * x; }
HWY_INLINE V negative(S, V x) { return hn::Neg(x); }
HWY_INLINE V cube(S, V x) { return x * x * x; }
HWY_INLINE V inverse_sqrt(S, V x) { return splat(1) / hn::Sqrt(x + zeros()); }  // -0 gives +inf
HWY_INLINE V inverse_square(S s, V x) { return square(s, splat(1) / x); }

HWY_INLINE V logistic_loss(S s, V x, V target) {
  return hn::NegMulAdd(x, target, relu(s, x)) + log1p_of_fraction(exp(hn::Neg(hn::Abs(x))));
}
HWY_INLINE V logistic_loss_gradient(S s, V x, V target) {
  return splat(s.a) * (sigmoid(x) - target);
}

const ActivationLoops& table() {
  static constexpr ActivationLoops kLoops{
      .relu = kMap<relu>,
      .relu_gradient = kMap<relu_gradient>,
      .leaky_relu = kMap<leaky_relu>,
      .leaky_relu_gradient = kMap<leaky_relu_gradient>,
      .prelu = kMap<prelu>,
      .prelu_gradient = kMap<prelu_gradient>,
      .prelu_slope_terms = kMap<prelu_slope_terms>,
      .elu = kMap<elu>,
      .elu_gradient = kMap<elu_gradient>,
      .clip = kMap<clip>,
      .clip_gradient = kMap<clip_gradient>,
      .sigmoid = kMap<sigmoid_of>,
      .sigmoid_gradient = kMap<sigmoid_gradient>,
      .tanh = kMap<tanh_of>,
      .tanh_gradient = kMap<tanh_gradient>,
      .gelu = kMap<gelu>,
      .gelu_gradient_of_x = kMap<gelu_gradient>,
      .fast_gelu = kMap<fast_gelu>,
      .fast_gelu_gradient_of_x = kMap<fast_gelu_gradient>,
      .abs = kMap<abs>,
      .abs_gradient_of_x = kMap<abs_gradient>,
      .exp = kMap<exp_of>,
      .log = kMap<log_of>,
      .sqrt = kMap<sqrt>,
      .square = kMap<square>,
      .negative = kMap<negative>,
      .cube = kMap<cube>,
      .inverse_sqrt = kMap<inverse_sqrt>,
      .inverse_square = kMap<inverse_square>,
      .logistic_loss = kMap<logistic_loss>,
      .logistic_loss_gradient = kMap<logistic_loss_gradient>,
  };
  return kLoops;
}

}  // namespace
}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdock::cpu {
HWY_EXPORT(table);
const ActivationLoops& activation_loops() { return HWY_DYNAMIC_DISPATCH(table)(); }
}  // namespace opdock::cpu
#endif
