#include "simd/activations.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/activations.cpp"
#include <hwy/foreach_target.h>

#include "simd/functions-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {
namespace {

using S = const Scalars&;

HWY_INLINE V prelu(S, V x, V slope) { return hn::IfThenElse(x < zeros(), slope * x, x); }
HWY_INLINE V prelu_by_scalar(S s, V x) { return prelu(s, x, splat(s.a)); }
HWY_INLINE V prelu_gradient(S, V x, V dy, V slope) {
  return hn::IfThenElse(x > zeros(), dy, slope * dy);
}
HWY_INLINE V prelu_slope_terms(S, V x, V dy) { return hn::IfThenZeroElse(x > zeros(), x * dy); }

HWY_INLINE V exp_of(S, V x) { return exp(x); }
HWY_INLINE V log_of(S, V x) { return log(x); }
HWY_INLINE V sqrt(S, V x) { return hn::Sqrt(x); }
HWY_INLINE V square(S, V x) { return x * x; }
HWY_INLINE V cube(S, V x) { return x * x * x; }
HWY_INLINE V inverse_sqrt(S, V x) { return splat(1) / hn::Sqrt(x + zeros()); }  // -0 gives +inf
HWY_INLINE V inverse_square(S s, V x) { return square(s, splat(1) / x); }

HWY_INLINE V logistic_loss(S, V x, V target) {
  return hn::NegMulAdd(x, target, hn::IfThenZeroElse(x < zeros(), x)) +
         log1p_of_fraction(exp(hn::Neg(hn::Abs(x))));
}
HWY_INLINE V logistic_loss_gradient(S s, V x, V target) {
  return splat(s.a) * (sigmoid(x) - target);
}

const ActivationLoops& table() {
  static constexpr ActivationLoops kLoops{
      .prelu = kMap<prelu>,
      .prelu_by_scalar = kMap<prelu_by_scalar>,
      .prelu_gradient = kMap<prelu_gradient>,
      .prelu_slope_terms = kMap<prelu_slope_terms>,
      .exp = kMap<exp_of>,
      .log = kMap<log_of>,
      .sqrt = kMap<sqrt>,
      .square = kMap<square>,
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
