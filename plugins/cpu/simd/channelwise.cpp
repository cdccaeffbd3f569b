#include "simd/channelwise.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/channelwise.cpp"
#include <hwy/foreach_target.h>

#include "simd/fused_activation-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {
namespace {

struct Depthwise {
  DepthwiseTerms terms;
  int64_t channels;

  template <class L>
  HWY_INLINE V start(int64_t, L) const {
    return zeros();
  }
  template <class L>
  HWY_INLINE V weight(int64_t row, int64_t column, int64_t channel, L lanes) const {
    return lanes.read(terms.weights + row * terms.weight_row_stride + column * channels + channel);
  }
  static HWY_INLINE V add(V sum, V x, V factor) { return hn::MulAdd(x, factor, sum); }
  template <class L>
  HWY_INLINE V finish(V sum, int64_t at, int64_t channel, L lanes) const {
    sum = hn::MulAdd(sum, lanes.read(terms.factors + channel), lanes.read(terms.bias + channel));
    return Activator(terms.activation, channel,
                     lanes)(terms.addend == nullptr ? sum : sum + lanes.read(terms.addend + at));
  }
};

template <bool IsMaximum>
struct Pool {
  float divisor = 1;

  template <class L>
  HWY_INLINE V start(int64_t, L) const {
    return splat(IsMaximum ? std::numeric_limits<float>::lowest() : 0);
  }
  template <class L>
  HWY_INLINE V weight(int64_t, int64_t, int64_t, L) const {
    return zeros();
  }
  static HWY_INLINE V add(V so_far, V x, V) {
    if (!IsMaximum) return so_far + x;
#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
    // Max gives its second operand if one is NaN, and Or keeps a NaN. That is quicker than masks.
    return hn::Or(hn::Max(so_far, x), hn::Max(x, so_far));
#else
    return larger(so_far, x);
#endif
  }
  template <class L>
  HWY_INLINE V finish(V result, int64_t, int64_t, L) const {
    return IsMaximum ? result : result / splat(divisor);
  }
};

// Several pixels at once share their weights, and hide each other's latency.
template <int64_t Pixels, class Rule, class L>
HWY_INLINE void slide_vector(const WindowRun& run, const Rule& rule, int64_t pixel, int64_t channel,
                             L lanes) {
  V results[Pixels];
#pragma GCC unroll 8
  for (V& result : results) result = rule.start(channel, lanes);
  for (int64_t row = 0; row < run.rows; ++row) {
    const float* x = run.x + pixel * run.step + row * run.row_stride + channel;
    for (int64_t column = 0; column < run.columns; ++column, x += run.column_stride) {
      const V weight = rule.weight(row, column, channel, lanes);
#pragma GCC unroll 8
      for (int64_t p = 0; p < Pixels; ++p)
        results[p] = Rule::add(results[p], lanes.read(x + p * run.step), weight);
    }
  }
#pragma GCC unroll 8
  for (int64_t p = 0; p < Pixels; ++p) {
    const int64_t at = (pixel + p) * run.channels + channel;
    lanes.write(rule.finish(results[p], at, channel, lanes), run.y + at);
  }
}

// The arguments are copies, which the stores cannot alias.
template <int64_t Pixels = 8, class Rule>
HWY_INLINE void slide(const WindowRun run,
                      const Rule rule,  // NOLINT(performance-unnecessary-value-param)
                      int64_t pixel = 0) {
  for (; pixel + Pixels <= run.pixels; pixel += Pixels) {
    for_each_vector(run.channels, [&](int64_t channel, auto lanes) HWY_ATTR {
      slide_vector<Pixels>(run, rule, pixel, channel, lanes);
    });
  }
  if constexpr (Pixels > 1) slide<Pixels == 8 ? 3 : 1>(run, rule, pixel);
}

void depthwise(const WindowRun& run, const DepthwiseTerms& terms) {
  slide(run, Depthwise{terms, run.channels});
}
void maximum(const WindowRun& run) { slide(run, Pool<true>()); }
void mean(const WindowRun& run, float divisor) { slide(run, Pool<false>{divisor}); }

void affine(const float* x, const float* factor, const float* shift, const Activation& given,
            float* y, int64_t pixels, int64_t channels) {
  const Activation activation = given;
  for (int64_t pixel = 0; pixel < pixels; ++pixel, x += channels, y += channels) {
    for_each_vector(channels, [&](int64_t at, auto lanes) HWY_ATTR {
      const V sum = hn::MulAdd(lanes.read(x + at), lanes.read(factor + at), lanes.read(shift + at));
      lanes.write(Activator(activation, at, lanes)(sum), y + at);
    });
  }
}

const ChannelwiseLoops& table() {
  static constexpr ChannelwiseLoops kLoops{depthwise, maximum, mean, affine};
  return kLoops;
}

}  // namespace
}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdock::cpu {
HWY_EXPORT(table);
const ChannelwiseLoops& channelwise_loops() { return HWY_DYNAMIC_DISPATCH(table)(); }
}  // namespace opdock::cpu
#endif
