// Building blocks for the loops in this folder. Highway includes this once for each target.
#if defined(OPDOCK_CPU_VECTOR_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OPDOCK_CPU_VECTOR_INL
#undef OPDOCK_CPU_VECTOR_INL
#else
#define OPDOCK_CPU_VECTOR_INL
#endif

#include <hwy/highway.h>

#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "simd/map.hpp"
#include "simd/prefetch.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using V = hn::Vec<Tag>;

// Only targets with a fixed width are compiled, so vectors can be members and array elements.
inline constexpr Tag kTag;
inline constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(kTag));
// Of the packed right factor of a product.
inline constexpr int64_t kTileVectors = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
inline constexpr int64_t kPanelWidth = kTileVectors * kLanes;
// A product of one row reads so many panels side by side, as memory serves several streams faster.
inline constexpr int64_t kRowStreams = 4;
inline constexpr int64_t kFloatsPerLine = 16;
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE V splat(float value) { return hn::Set(kTag, value); }
HWY_INLINE V zeros() { return hn::Zero(kTag); }
HWY_INLINE V load(const float* source) { return hn::LoadU(kTag, source); }
HWY_INLINE void store(V value, float* target) { hn::StoreU(value, kTag, target); }
HWY_INLINE float total(V value) { return hn::GetLane(hn::SumOfLanes(kTag, value)); }
// NaN wins, which the targets' own instructions do not promise.
HWY_INLINE V larger(V x, V y) { return hn::IfThenElse(hn::Or(x > y, hn::IsNaN(x)), x, y); }
HWY_INLINE auto first_lanes(int64_t count) { return hn::FirstN(kTag, static_cast<size_t>(count)); }

#if HWY_MEM_OPS_MIGHT_FAULT
// Copies fewer than kLanes floats in pieces of constant size, which beats a call to memcpy.
template <int64_t Piece = kLanes / 2>
HWY_INLINE void copy_few(const float* source, int64_t count, float* target) {
  if constexpr (Piece > 0) {
    const int64_t done = count & Piece;
    if (done != 0) std::memcpy(target, source, Piece * sizeof(float));
    copy_few<Piece / 2>(source + done, count, target + done);
  }
}
#endif

// These two touch `count` lanes, from 0 to kLanes, and no other memory. The other lanes load as 0.
HWY_INLINE V load_first(const float* source, int64_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
#if HWY_TARGET == HWY_AVX2
  // AMD lets the lanes that are masked off fault, which they cannot within the page of the first.
  if (HWY_LIKELY(count > 0 && reinterpret_cast<uintptr_t>(source) % 4096 <= 4096 - sizeof(V)))
    return hn::MaskedLoad(first_lanes(count), kTag, source);
#endif
  if (count >= kLanes) return load(source);
  float lanes[kLanes] = {};
  copy_few(source, count, lanes);
  return load(lanes);
#else
  return hn::MaskedLoad(first_lanes(count), kTag, source);
#endif
}

HWY_INLINE void store_first(V value, float* target, int64_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
  if (count >= kLanes) return store(value, target);
  float lanes[kLanes];
  store(value, lanes);
  copy_few(lanes, count, target);
#else
  hn::BlendedStore(value, first_lanes(count), kTag, target);
#endif
}

// A whole vector, or the last few elements.
template <bool IsTail>
struct Lanes {
  int64_t count = kLanes;

  HWY_INLINE V read(const float* source) const {
    return IsTail ? load_first(source, count) : load(source);
  }
  HWY_INLINE void write(V value, float* target) const {
    IsTail ? store_first(value, target, count) : store(value, target);
  }
};

// Calls body(at, lanes) for each vector of `count` elements.
template <class Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) body(at, Lanes<false>());
  if (at < count) body(at, Lanes<true>{count - at});
}

// What a rule with several outputs returns.
template <size_t Count>
struct Vectors {
  V of[Count];
};

// Turns a rule `V or Vectors rule(const Settings&, V...)` into a MapLoop.
template <auto Rule>
struct Mapping;

template <class Settings, class Result, class... Inputs, Result (*Rule)(const Settings&, Inputs...)>
struct Mapping<Rule> {
  using RuleSettings = Settings;
  static constexpr size_t kInputs = sizeof...(Inputs);
  static constexpr size_t kOutputs = sizeof(Result) / (kLanes * sizeof(float));

  static void loop(const Settings& shared, const float* const* inputs, float* const* outputs,
                   int64_t count) {
    // Local copies, which the stores below cannot alias.
    const Settings settings = shared;
    const float* in[kInputs];
    float* out[kOutputs];
    // One at a time: a wider load would wait for the caller's stores, and all before them, to end.
#pragma GCC unroll 8
    for (size_t i = 0; i < kInputs; ++i) in[i] = inputs[i];
#pragma GCC unroll 8
    for (size_t o = 0; o < kOutputs; ++o) out[o] = outputs[o];
    int64_t at = 0;
    for (; at + kLanes <= count; at += kLanes) {
      step<false>(settings, in, out, at, kLanes, kEachInput);
    }
    if (at < count) {
      step<true>(settings, in, out, at, count - at, kEachInput);
    }
  }

  // Every instruction counts: the fewer a row takes, the more rows wait for memory at once.
  template <size_t Gradient>
  static void rows_loop(const Settings& shared, const float* const* inputs, float* const* outputs,
                        const ScatteredRows& scattered) {
    const Settings settings = shared;
    const ScatteredRows rows = scattered;
    const float* in[kInputs];
    float* out[kOutputs];
#pragma GCC unroll 8
    for (size_t i = 0; i < kInputs; ++i) in[i] = inputs[i];
#pragma GCC unroll 8
    for (size_t o = 0; o < kOutputs; ++o) out[o] = outputs[o];
    const int64_t whole = rows.width / kLanes * kLanes;
    for (int64_t row = 0; row < rows.count; ++row) {
      int64_t at = rows.weights_at[row];
      const int64_t ahead = HWY_MIN(row + kRowsAhead, rows.count - 1);
      int64_t coming = rows.weights_at[ahead];
      const int64_t to_coming_gradient = rows.gradient_at[ahead] - rows.gradient_at[row];
      const float* gradient = rows.gradient + rows.gradient_at[row];
      const auto fetch = [&]() HWY_ATTR {
#pragma GCC unroll 8
        for (size_t i = 0; i < kInputs; ++i) {
          prefetch_line(i == Gradient ? gradient + to_coming_gradient : in[i] + coming);
        }
      };
      for (const int64_t end = at + whole; at < end; at += kLanes, coming += kLanes) {
        if (kLanes >= kFloatsPerLine / 2 || coming % kFloatsPerLine < kLanes) fetch();
        step<false, Gradient>(settings, in, out, at, kLanes, kEachInput, gradient);
        gradient += kLanes;
      }
      if (whole == rows.width) continue;
      fetch();
      step<true, Gradient>(settings, in, out, at, rows.width - whole, kEachInput, gradient);
    }
  }

 private:
  static constexpr std::make_index_sequence<kInputs> kEachInput{};

  // The input `Apart`, if there is one, is read from `apart`.
  template <bool IsTail, size_t Apart = kInputs, size_t... I>
  static HWY_INLINE void step(const Settings& settings, const float* const* in, float* const* out,
                              int64_t at, int64_t count, std::index_sequence<I...>,
                              [[maybe_unused]] const float* apart = nullptr) {
    const Vectors<kOutputs> result{
        Rule(settings, (IsTail ? load_first(I == Apart ? apart : in[I] + at, count)
                               : load(I == Apart ? apart : in[I] + at))...)};
#pragma GCC unroll 8
    for (size_t o = 0; o < kOutputs; ++o) {
      if (kOutputs > 1 && out[o] == nullptr) continue;
      IsTail ? store_first(result.of[o], out[o] + at, count) : store(result.of[o], out[o] + at);
    }
  }
};

template <auto Rule>
inline constexpr auto kMap = Mapping<Rule>::loop;

}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
