// The rest of the C library's functions that formulas call.
#if defined(OPDOCK_CPU_C_FUNCTIONS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OPDOCK_CPU_C_FUNCTIONS_INL
#undef OPDOCK_CPU_C_FUNCTIONS_INL
#else
#define OPDOCK_CPU_C_FUNCTIONS_INL
#endif

#include <cmath>

#include "simd/functions-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {

inline HWY_NOINLINE V mend_lanes(V x, V result, float low, float high, float (*exact)(float)) {
  float given[kLanes];
  float mended[kLanes];
  store(x, given);
  store(result, mended);
  for (int64_t i = 0; i < kLanes; ++i) {
    if (!(given[i] > low && given[i] < high)) mended[i] = exact(given[i]);
  }
  return load(mended);
}

// Highway's functions hold between two bounds. Lanes outside get the C library's result.
template <class Function>
HWY_INLINE V within(V x, float low, float high, float (*exact)(float), const Function& function) {
  const auto holds = hn::And(x > splat(low), x < splat(high));
  const V result = function(hn::IfThenElse(holds, x, splat(low / 2 + high / 2)));
  return HWY_LIKELY(hn::AllTrue(kTag, holds)) ? result : mend_lanes(x, result, low, high, exact);
}

#define OPDOCK_WITHIN(name, low, high, expression)                                       \
  HWY_INLINE V name(V given) {                                                           \
    return within(given, low, high, ::name##f, [](V x) HWY_ATTR { return expression; }); \
  }
OPDOCK_WITHIN(sin, -39000, 39000, hn::Sin(kTag, x))
OPDOCK_WITHIN(cos, -39000, 39000, hn::Cos(kTag, x))
OPDOCK_WITHIN(tan, -100, 100, hn::Sin(kTag, x) / hn::Cos(kTag, x))
OPDOCK_WITHIN(asin, -1, 1, hn::Asin(kTag, x))
OPDOCK_WITHIN(acos, -1, 1, hn::Acos(kTag, x))
OPDOCK_WITHIN(atan, -1e30F, 1e30F, hn::Atan(kTag, x))
OPDOCK_WITHIN(sinh, -88, 88, hn::Sinh(kTag, x))
OPDOCK_WITHIN(cosh, -88, 88, splat(0.5F) * hn::Exp(kTag, x) + splat(0.5F) / hn::Exp(kTag, x))
OPDOCK_WITHIN(asinh, -1e18F, 1e18F, hn::Asinh(kTag, x))
OPDOCK_WITHIN(acosh, 1, 1e18F, hn::Acosh(kTag, x))
OPDOCK_WITHIN(atanh, -1, 1, hn::Atanh(kTag, x))
OPDOCK_WITHIN(log1p, -1, 1e30F, hn::Log1p(kTag, x))
#undef OPDOCK_WITHIN

HWY_INLINE V sqrt(V x) { return hn::Sqrt(x); }
// Highway's portable forms lose the sign of a zero.
HWY_INLINE V floor(V x) { return hn::CopySign(hn::Floor(x), x); }
HWY_INLINE V ceil(V x) { return hn::CopySign(hn::Ceil(x), x); }
HWY_INLINE V rint(V x) { return hn::CopySign(hn::Round(x), x); }

// Near zero by its series, as a difference of tails would lose the digits there.
HWY_INLINE V erf(V x) {
  const V square = x * x;
  V series = splat(-1.0F / 1320);
  for (const float term : {1.0F / 216, -1.0F / 42, 1.0F / 10, -1.0F / 3, 1.0F})
    series = hn::MulAdd(series, square, splat(term));
  const V tail = normal_cdf(hn::Abs(x) * splat(-std::numbers::sqrt2_v<float>));
  return hn::IfThenElse(square < splat(0.25F),
                        splat(2 * std::numbers::inv_sqrtpi_v<float>) * x * series,
                        hn::CopySign(hn::NegMulAdd(splat(2), tail, splat(1)), x));
}

}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
