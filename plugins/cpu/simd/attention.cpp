#include "simd/attention.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/attention.cpp"
#include <hwy/foreach_target.h>

#include "simd/functions-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {
namespace {

template <bool IsTail>
HWY_INLINE V or_lowest(V x, Lanes<IsTail> lanes) {
  return IsTail ? hn::IfThenElse(first_lanes(lanes.count), x, splat(-kInfinity)) : x;
}

// A NaN need not reach the peak: it reaches the sum.
float weigh(float* scores, const float* bias, int64_t count, RunningSoftmax& state) {
  V peaks = splat(state.peak);
  for_each_vector(count, [&](int64_t at, auto lanes) HWY_ATTR {
    V score = lanes.read(scores + at);
    if (bias != nullptr) {
      const V added = lanes.read(bias + at);
      score = hn::IfThenElse(added > splat(kHidingBias), score + added, added);
      lanes.write(score, scores + at);
    }
    peaks = hn::Max(or_lowest(score, lanes), peaks);
  });
  const float peak = hn::GetLane(hn::MaxOfLanes(kTag, peaks));
  const V shift = splat(peak == -kInfinity ? 0 : peak);
  V sums = zeros();
  for_each_vector(count, [&](int64_t at, auto lanes) HWY_ATTR {
    const V weight = exp_of_nonpositive(or_lowest(lanes.read(scores + at), lanes) - shift);
    lanes.write(weight, scores + at);
    sums = sums + weight;
  });
  const float factor =
      state.sum == 0 ? 1 : hn::GetLane(exp_of_nonpositive(splat(state.peak) - shift));
  state = {peak, state.sum * factor + total(sums)};
  return factor;
}

void rotate(const float* x, const float* cosines, const float* sines, int64_t half,
            int64_t table_half, float* y) {
  for_each_vector(half, [&](int64_t at, auto lanes) HWY_ATTR {
    const V first = lanes.read(x + at);
    const V second = lanes.read(x + half + at);
    lanes.write(first * lanes.read(cosines + at) - second * lanes.read(sines + at), y + at);
    lanes.write(second * lanes.read(cosines + table_half + at) +
                    first * lanes.read(sines + table_half + at),
                y + half + at);
  });
}

const AttentionLoops& table() {
  static constexpr AttentionLoops kLoops{weigh, rotate};
  return kLoops;
}

}  // namespace
}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdock::cpu {
HWY_EXPORT(table);
const AttentionLoops& attention_loops() { return HWY_DYNAMIC_DISPATCH(table)(); }
}  // namespace opdock::cpu
#endif
