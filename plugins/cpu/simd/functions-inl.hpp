// Transcendental functions that treat NaN, infinities and overflow as the C library does.
// Highway's own are defined on a limited range: there, Exp(200) and Exp(NaN) are both 0.
#if defined(OPDOCK_CPU_FUNCTIONS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OPDOCK_CPU_FUNCTIONS_INL
#undef OPDOCK_CPU_FUNCTIONS_INL
#else
#define OPDOCK_CPU_FUNCTIONS_INL
#endif

#include <hwy/contrib/math/math-inl.h>

#include <numbers>

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {

HWY_INLINE V keep_nan(V x, V result) { return hn::IfThenElse(hn::IsNaN(x), x, result); }

// NaN becomes `low`.
HWY_INLINE V bounded(V x, float low, float high) {
  return hn::Min(hn::IfThenElse(x > splat(low), x, splat(low)), splat(high));
}

HWY_INLINE V exp(V x) { return keep_nan(x, hn::Exp(kTag, bounded(x, -105, 100))); }

// For x <= 0, in half the instructions of exp. Subnormal results are 0 unless it is `Whole`.
template <bool Whole = false>
HWY_INLINE V exp_of_nonpositive(V x) {
  // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits, here with the bias.
  const V magic = splat(0x1.8p23F + (Whole ? 127 + 32 : 127));
  const V shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), magic);
  const V n = shifted - magic;
  const V r = hn::NegMulAdd(n, splat(1.42860682e-6F), hn::NegMulAdd(n, splat(0.693145752F), x));
  // A near-minimax fit of exp on [-ln 2 / 2, ln 2 / 2], good to 1e-7.
  V p = hn::MulAdd(splat(0.00829022937F), r, splat(0.0418983921F));
  p = hn::MulAdd(p, r, splat(0.166676402F));
  p = hn::MulAdd(p, r, splat(0.499991447F));
  p = hn::MulAdd(p, r, splat(0.999999702F));
  p = hn::MulAdd(p, r, splat(1));
  const V power =
      hn::BitCast(kTag, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), shifted)));
  return hn::IfThenZeroElse(x < splat(Whole ? -105 : -87.3F),
                            Whole ? p * power * splat(0x1p-32F) : p * power);
}

HWY_INLINE V expm1(V x) { return keep_nan(x, hn::Expm1(kTag, bounded(x, -30, 100))); }

HWY_INLINE V log(V x) {
  const auto is_ordinary = hn::And(x > zeros(), x < splat(kInfinity));
  const V ordinary = hn::Log(kTag, hn::IfThenElse(is_ordinary, x, splat(1)));
  const V special = hn::IfThenElse(x < zeros(), splat(std::numeric_limits<float>::quiet_NaN()),
                                   hn::IfThenElse(x == zeros(), splat(-kInfinity), x));
  return hn::IfThenElse(is_ordinary, ordinary, special);
}

HWY_INLINE V log1p_of_fraction(V x) { return keep_nan(x, hn::Log1p(kTag, bounded(x, 0, 1))); }

HWY_INLINE V tanh(V x) { return keep_nan(x, hn::Tanh(kTag, bounded(x, -20, 20))); }

HWY_INLINE V sigmoid(V x) {
  const V small = exp_of_nonpositive<true>(hn::Neg(hn::Abs(x)));
  return hn::IfThenElse(x < zeros(), small, splat(1)) / (splat(1) + small);
}

// The standard normal distribution function, by Abramowitz and Stegun's formula 7.1.26 for erfc.
HWY_INLINE V normal_cdf(V x) {
  const V t =
      splat(1) / hn::MulAdd(hn::Abs(x), splat(0.3275911F / std::numbers::sqrt2_v<float>), splat(1));
  V p = hn::MulAdd(splat(1.061405429F), t, splat(-1.453152027F));
  p = hn::MulAdd(p, t, splat(1.421413741F));
  p = hn::MulAdd(p, t, splat(-0.284496736F));
  p = hn::MulAdd(p, t, splat(0.254829592F));
  const V tail = splat(0.5F) * p * t * exp_of_nonpositive(splat(-0.5F) * x * x);
  return hn::IfThenElse(x < zeros(), tail, splat(1) - tail);
}

HWY_INLINE V normal_density(V x) {
  constexpr float kPeak = std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;
  return splat(kPeak) * exp_of_nonpositive(splat(-0.5F) * x * x);
}

}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
