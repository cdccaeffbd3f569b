#include "simd/planes.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/planes.cpp"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {
namespace {

template <bool Splits, class Pixel, class Phase>
HWY_INLINE void move(Pixel& pixel, Phase& phase) {
  if constexpr (Splits) {
    phase = pixel;
  } else {
    pixel = phase;
  }
}

// Moves `count` pixels of a row, of which the first is in the phase `remainder`. A last vector that
// would not fit overlaps the one before it.
template <bool Splits, class Pixel, class Phase>
HWY_INLINE void move_row(Pixel* pixels, int64_t count, int64_t stride, Phase* first,
                         int64_t remainder, int64_t phase_size) {
  int64_t done = 0;
  if (stride == 1 && count >= kLanes) {
    for (; done < count; done += kLanes) {
      const int64_t at = HWY_MIN(done, count - kLanes);
      if constexpr (Splits) {
        store(load(pixels + at), first + at);
      } else {
        store(load(first + at), pixels + at);
      }
    }
    return;
  }
  if (stride == 2 && count >= 2 * kLanes) {
    Phase* even = first + remainder * phase_size;
    Phase* odd = remainder == 0 ? first + phase_size : first + 1;
    for (int64_t next = 0; next < count / 2; next += kLanes) {
      const int64_t at = HWY_MIN(next, count / 2 - kLanes);
      if constexpr (Splits) {
        V a;
        V b;
        hn::LoadInterleaved2(kTag, pixels + 2 * at, a, b);
        store(a, even + at);
        store(b, odd + at);
      } else {
        hn::StoreInterleaved2(load(even + at), load(odd + at), kTag, pixels + 2 * at);
      }
    }
    done = count / 2 * 2;
    first += count / 2;
  }
  for (; done < count; ++done) {
    move<Splits>(pixels[done], first[remainder * phase_size]);
    if (++remainder == stride) remainder = 0, ++first;
  }
}

template <bool Splits, class Pixel, class Phase>
HWY_INLINE void move_plane(Pixel* plane, const PlaneLayout& layout, Phase* phases) {
  const PlaneLayout::Axis down = layout.down;
  const PlaneLayout::Axis across = layout.across;
  const int64_t rows = HWY_MIN(down.size, down.length * down.stride - down.head);
  const int64_t columns = HWY_MIN(across.size, across.length * across.stride - across.head);
  const int64_t phase_size = down.length * across.length;
  const int64_t column_phase = across.head % across.stride;
  if constexpr (!Splits) {
    if (rows < down.size || columns < across.size)
      std::fill_n(plane, down.size * across.size, 0.0F);
  }
  Phase* line = phases + down.head / down.stride * across.length + across.head / across.stride;
  for (int64_t row = 0, phase = down.head % down.stride; row < rows; ++row) {
    move_row<Splits>(plane + row * across.size, columns, across.stride,
                     line + phase * across.stride * phase_size, column_phase, phase_size);
    if (++phase == down.stride) phase = 0, line += across.length;
  }
}

void split(const float* plane, const PlaneLayout& layout, float* phases) {
  move_plane<true>(plane, layout, phases);
}

void join(const float* phases, const PlaneLayout& layout, float* plane) {
  move_plane<false>(plane, layout, phases);
}

// Four vectors at once share the taps, and hide each other's latency.
constexpr int64_t kPlaneVectors = 4;
static_assert(kPlaneVectors * kLanes <= kPlaneSlack);

void correlate(const float* x, PlaneTaps taps, const float* weights, float start, float* y,
               int64_t count) {
  for (int64_t at = 0; at < count; at += kPlaneVectors * kLanes) {
    V sums[kPlaneVectors] = {splat(start), splat(start), splat(start), splat(start)};
    for (int64_t t = 0; t < taps.count; ++t) {
      const float* source = x + at + taps.offsets[t];
      const V weight = splat(weights[t]);
#pragma GCC unroll 4
      for (int64_t v = 0; v < kPlaneVectors; ++v)
        sums[v] = hn::MulAdd(weight, load(source + v * kLanes), sums[v]);
    }
#pragma GCC unroll 4
    for (int64_t v = 0; v < kPlaneVectors; ++v) store(sums[v], y + at + v * kLanes);
  }
}

void sum_where_equal(const float* x, const float* y, const float* dy, PlaneTaps taps, float* dx,
                     int64_t count) {
  for (int64_t at = 0; at < count; at += kLanes) {
    const V own = load(x + at);
    V sum = zeros();
    for (int64_t t = 0; t < taps.count; ++t) {
      const int64_t from = at + taps.offsets[t];
      sum = sum + hn::IfThenElseZero(load(y + from) == own, load(dy + from));
    }
    store(sum, dx + at);
  }
}

// The mask keeps an infinity in a wasted column from making NaN.
template <int64_t Taps>
HWY_INLINE void weigh_some_taps(const float* x, const int64_t* offsets, const float* dy,
                                const float* mask, int64_t count, float* sums) {
  V totals[Taps];
  const float* sources[Taps];
#pragma GCC unroll 8
  for (int64_t t = 0; t < Taps; ++t) totals[t] = zeros(), sources[t] = x + offsets[t];
  for (int64_t at = 0; at < count; at += kLanes) {
    const auto counts = load(mask + at) != zeros();
    const V slope = load(dy + at);
#pragma GCC unroll 8
    for (int64_t t = 0; t < Taps; ++t)
      totals[t] = hn::MulAdd(slope, hn::IfThenElseZero(counts, load(sources[t] + at)), totals[t]);
  }
#pragma GCC unroll 8
  for (int64_t t = 0; t < Taps; ++t) sums[t] = total(totals[t]);
}

void weigh_taps(const float* x, PlaneTaps taps, const float* dy, const float* mask, int64_t count,
                float* sums) {
  int64_t t = 0;
  for (; t + 5 <= taps.count; t += 5)
    weigh_some_taps<5>(x, taps.offsets + t, dy, mask, count, sums + t);
  for (; t + 4 <= taps.count; t += 4)
    weigh_some_taps<4>(x, taps.offsets + t, dy, mask, count, sums + t);
  for (; t < taps.count; ++t) weigh_some_taps<1>(x, taps.offsets + t, dy, mask, count, sums + t);
}

const PlaneLoops& table() {
  static constexpr PlaneLoops kLoops{split, join, correlate, sum_where_equal, weigh_taps};
  return kLoops;
}

}  // namespace
}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdock::cpu {
HWY_EXPORT(table);
const PlaneLoops& plane_loops() { return HWY_DYNAMIC_DISPATCH(table)(); }
}  // namespace opdock::cpu
#endif
