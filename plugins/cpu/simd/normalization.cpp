#include "simd/normalization.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/normalization.cpp"
#include <hwy/foreach_target.h>

#include "simd/functions-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {
namespace {

using S = const Scalars&;

template <bool IsTail>
HWY_INLINE V window_sum(const WindowSum& window, int64_t at, int64_t count) {
  V sum = zeros();
  for (int64_t tap = 0; tap < window.taps; ++tap, at += window.stride) {
    const V x = IsTail ? load_first(window.first + at, count) : load(window.first + at);
    sum = window.squares ? hn::MulAdd(x, x, sum) : sum + x;
  }
  return sum;
}

void sum_windows(const WindowSum& shared, float* sums, int64_t count) {
  const WindowSum window = shared;
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) {
    store(window_sum<false>(window, at, kLanes), sums + at);
  }
  if (at < count) store_first(window_sum<true>(window, at, count - at), sums + at, count - at);
}

HWY_NOINLINE V any_power(V base, float exponent) {
  return exponent == 0 ? splat(1) : exp(splat(exponent) * log(base));
}

// x scale^-beta. Nearly every net takes AlexNet's beta, which needs only roots.
HWY_INLINE V damped(V x, V scale, float beta) {
  if (beta != 0.75F) return x * any_power(scale, -beta);
  const V root = hn::Sqrt(scale);
  return x / (root * hn::Sqrt(root));
}

HWY_INLINE Vectors<2> respond(S s, V sum, V x) {
  const V scale = hn::MulAdd(splat(s.b), sum, splat(s.a));
  return {{damped(x, scale, s.c), scale}};
}

HWY_INLINE Vectors<2> response_terms(S s, V sum, V y, V dy) {
  const Vectors<2> direct = respond(s, sum, dy);
  return {{direct.of[0], dy * y / direct.of[1]}};
}

HWY_INLINE V add_product(S s, V x, V y, V z) { return hn::MulAdd(splat(s.a) * y, z, x); }
HWY_INLINE V scaled_product(S s, V x, V y) { return x * splat(s.a) * y; }
HWY_INLINE V affine(S s, V x, V y, V z) {
  return hn::MulAdd(hn::MulAdd(x - splat(s.a), splat(s.b), splat(s.c)), y, z);
}

HWY_INLINE Vectors<3> add_affine_terms(S s, V x, V dy, V gamma, V dgamma, V dbeta) {
  return {{dy * gamma, affine(s, x, dy, dgamma), dbeta + dy}};
}

HWY_INLINE Vectors<2> add_deviation(S, V sum, V squares, V x, V centre) {
  const V distance = x - centre;
  return {{sum + distance, hn::MulAdd(distance, distance, squares)}};
}

const NormalizationLoops& table() {
  static constexpr NormalizationLoops kLoops{
      .sum_windows = sum_windows,
      .respond = kMap<respond>,
      .response_terms = kMap<response_terms>,
      .add_product = kMap<add_product>,
      .affine = kMap<affine>,
      .add_affine_terms = kMap<add_affine_terms>,
      .add_deviation = kMap<add_deviation>,
      .scaled_product = kMap<scaled_product>,
  };
  return kLoops;
}

}  // namespace
}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdock::cpu {
HWY_EXPORT(table);
const NormalizationLoops& normalization_loops() { return HWY_DYNAMIC_DISPATCH(table)(); }
}  // namespace opdock::cpu
#endif
