#include "simd/pooling.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/pooling.cpp"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {
namespace {

// Rows are often shorter than a vector or two. So loads and stores run on into the next row, whose
// results are stored later, and are cut short only at the very end.
template <bool IsNearEnd>
HWY_INLINE V load_before(const float* at, const float* end) {
  return IsNearEnd ? load_first(at, HWY_MAX(HWY_MIN(end - at, kLanes), 0)) : load(at);
}

template <bool IsNearEnd>
HWY_INLINE void store_before(V value, float* at, const float* end) {
  IsNearEnd ? store_first(value, at, HWY_MAX(HWY_MIN(end - at, kLanes), 0)) : store(value, at);
}

// The larger of each two neighbours in `low` and then in `high`.
HWY_INLINE V larger_of_pairs(V low, V high) {
#if HWY_TARGET == HWY_SCALAR
  return larger(low, high);
#else
  return larger(hn::ConcatEven(kTag, high, low), hn::ConcatOdd(kTag, high, low));
#endif
}

// Each lane of the lower or upper half, twice.
template <int Half>
HWY_INLINE V doubled(V value) {
#if HWY_TARGET == HWY_SCALAR
  return value;
#else
  const hn::RebindToSigned<Tag> integers;
  const auto lanes = hn::ShiftRight<1>(hn::Iota(integers, Half * kLanes));
  return hn::TableLookupLanes(value, hn::IndicesFromVec(kTag, lanes));
#endif
}

int64_t rows_clear_of_end(int64_t rows, int64_t width) {
  return HWY_MAX(rows - 1 - kLanes / width, 0);
}

template <bool IsNearEnd>
HWY_INLINE void halve_rows(const float* x, float* y, int64_t first, int64_t last, int64_t width) {
  const float* x_end = x + 4 * last * width;
  for (int64_t row = first; row < last; ++row) {
    for (int64_t at = 0; at < width; at += kLanes) {
      const float* top = x + 4 * row * width + 2 * at;
      const float* bottom = top + 2 * width;
      const V low =
          larger(load_before<IsNearEnd>(top, x_end), load_before<IsNearEnd>(bottom, x_end));
      const V high = larger(load_before<IsNearEnd>(top + kLanes, x_end),
                            load_before<IsNearEnd>(bottom + kLanes, x_end));
      store_before<IsNearEnd>(larger_of_pairs(low, high), y + row * width + at, y + last * width);
    }
  }
}

void halve(const float* x, float* y, int64_t rows, int64_t width) {
  const int64_t clear = rows_clear_of_end(rows, width);
  halve_rows<false>(x, y, 0, clear, width);
  halve_rows<true>(x, y, clear, rows, width);
}

template <bool IsNearEnd>
HWY_INLINE void spread_rows(const float* x, const float* y, const float* dy, float* dx,
                            int64_t first, int64_t last, int64_t width) {
  const int64_t end = last * width;
  for (int64_t line = 2 * first; line < 2 * last; ++line) {
    for (int64_t at = 0; at < width; at += kLanes) {
      const V peak = load_before<IsNearEnd>(y + line / 2 * width + at, y + end);
      const V gradient = load_before<IsNearEnd>(dy + line / 2 * width + at, dy + end);
      const int64_t low = 2 * (line * width + at);
      const auto is_low_peak = load_before<IsNearEnd>(x + low, x + 4 * end) == doubled<0>(peak);
      store_before<IsNearEnd>(hn::IfThenElseZero(is_low_peak, doubled<0>(gradient)), dx + low,
                              dx + 4 * end);
      if (2 * at + kLanes >= 2 * width) break;
      const auto is_high_peak =
          load_before<IsNearEnd>(x + low + kLanes, x + 4 * end) == doubled<1>(peak);
      store_before<IsNearEnd>(hn::IfThenElseZero(is_high_peak, doubled<1>(gradient)),
                              dx + low + kLanes, dx + 4 * end);
    }
  }
}

void halve_gradient(const float* x, const float* y, const float* dy, float* dx, int64_t rows,
                    int64_t width) {
  const int64_t clear = rows_clear_of_end(rows, width);
  spread_rows<false>(x, y, dy, dx, 0, clear, width);
  spread_rows<true>(x, y, dy, dx, clear, rows, width);
}

const PoolingLoops& table() {
  static constexpr PoolingLoops kLoops{halve, halve_gradient};
  return kLoops;
}

}  // namespace
}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdock::cpu {
HWY_EXPORT(table);
const PoolingLoops& pooling_loops() { return HWY_DYNAMIC_DISPATCH(table)(); }
}  // namespace opdock::cpu
#endif
