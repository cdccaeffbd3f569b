// Like those in typed.cpp, these loops are left to the compiler's vectoriser.
#include "simd/quantization.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/quantization.cpp"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {
namespace {

// Adding it rounds to a whole number, ties to even, and leaves that in the low bits.
constexpr float kRounder = 0x1.8p23F;

template <class Q>
HWY_INLINE Q quantized(float x, float scale, float zero_point, float least, float most) {
  const float steps = x / scale;
  if constexpr (std::is_same_v<Q, float>) {
    return steps + zero_point;
  } else {
    const float raised = steps > least - zero_point ? steps : least - zero_point;
    const float bounded = raised < most - zero_point ? raised : most - zero_point;
    return static_cast<Q>(static_cast<int32_t>(((bounded + kRounder) - kRounder) + zero_point));
  }
}

// NaN gives the bound.
HWY_INLINE V at_least(V x, V bound) {
#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  return hn::Max(x, bound);
#else
  return hn::IfThenElse(x > bound, x, bound);
#endif
}

// The compiler would narrow by masks and shuffles. Returns how many it has done.
template <class Byte>
HWY_INLINE int64_t quantize_vectors(const float* x, const QuantizedRun& run, Byte* y,
                                    int64_t count) {
  constexpr hn::RebindToUnsigned<Tag> kWords;
  constexpr hn::Rebind<uint8_t, Tag> kCodes;
  const V scale = splat(*run.scales);
  const V least = splat(run.least - *run.zero_points);
  const V most = splat(run.most - *run.zero_points);
  const auto zero_point = hn::BitCast(kWords, hn::NearestInt(splat(*run.zero_points)));
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) {
    const V bounded = hn::Min(at_least(load(x + at) / scale, least), most);
    const auto codes = hn::BitCast(kWords, bounded + splat(kRounder)) + zero_point;
    hn::StoreU(hn::TruncateTo(kCodes, codes), kCodes, reinterpret_cast<uint8_t*>(y) + at);
  }
  return at;
}

template <class Q, bool Quantizes>
void convert_run(const void* source, const QuantizedRun& given, void* target, int64_t count) {
  const auto* __restrict from = static_cast<const std::conditional_t<Quantizes, float, Q>*>(source);
  auto* __restrict to = static_cast<std::conditional_t<Quantizes, Q, float>*>(target);
  const QuantizedRun run = given;
  const auto element = [&](int64_t i, float scale, float zero_point) HWY_ATTR {
    if constexpr (Quantizes) {
      to[i] = quantized<Q>(from[i], scale, zero_point, run.least, run.most);
    } else {
      to[i] = (static_cast<float>(from[i]) - zero_point) * scale;
    }
  };
  if (run.repeats) {
    const float scale = *run.scales;
    const float zero_point = *run.zero_points;
    int64_t i = 0;
    if constexpr (Quantizes && sizeof(Q) == 1) i = quantize_vectors(from, run, to, count);
    for (; i < count; ++i) element(i, scale, zero_point);
  } else {
    for (int64_t i = 0; i < count; ++i) element(i, run.scales[i], run.zero_points[i]);
  }
}

QuantizationLoop find_loop(DType dtype, bool quantizes) {
  if (dtype == DType::int32 && !quantizes) return convert_run<int32_t, false>;
  QuantizationLoop loop = nullptr;
  visit_among<int8_t, uint8_t, int16_t, uint16_t, float>(
      dtype, [&]<class Q>(Q) { loop = quantizes ? convert_run<Q, true> : convert_run<Q, false>; });
  return loop;
}

FloatRange find_range(const float* x, int64_t count) {
  V least[2] = {zeros(), zeros()};  // negated
  V most[2] = {zeros(), zeros()};
  const auto take = [&](int i, V value) HWY_ATTR {
    least[i] = at_least(hn::Neg(value), least[i]);
    most[i] = at_least(value, most[i]);
  };
  int64_t at = 0;
  for (; at + 2 * kLanes <= count; at += 2 * kLanes)
    take(0, load(x + at)), take(1, load(x + at + kLanes));
  for (; at < count; at += kLanes) take(0, load_first(x + at, HWY_MIN(kLanes, count - at)));
  return {0 - hn::GetLane(hn::MaxOfLanes(kTag, hn::Max(least[0], least[1]))),
          hn::GetLane(hn::MaxOfLanes(kTag, hn::Max(most[0], most[1])))};
}

}  // namespace
}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdock::cpu {
HWY_EXPORT(find_loop);
HWY_EXPORT(find_range);
QuantizationLoop quantize_loop(DType quantized) {
  return HWY_DYNAMIC_DISPATCH(find_loop)(quantized, true);
}
QuantizationLoop dequantize_loop(DType quantized) {
  return HWY_DYNAMIC_DISPATCH(find_loop)(quantized, false);
}
FloatRange range_with_zero(const float* x, int64_t count) {
  return HWY_DYNAMIC_DISPATCH(find_range)(x, count);
}
}  // namespace opdock::cpu
#endif
