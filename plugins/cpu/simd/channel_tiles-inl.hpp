// The tiles of a depthwise ByteProduct.
// Highway includes this once for each target.
#if defined(OPDOCK_CPU_CHANNEL_TILES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OPDOCK_CPU_CHANNEL_TILES_INL
#undef OPDOCK_CPU_CHANNEL_TILES_INL
#else
#define OPDOCK_CPU_CHANNEL_TILES_INL
#endif

#include <algorithm>

#include "simd/integer_dots-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {

template <class Left, int64_t Rows, bool IsTail>
HWY_INLINE void multiply_channel_tile(const ByteProduct& p, int64_t row, int64_t column,
                                      const int32_t* weights, Words start) {
  constexpr hn::Rebind<Left, decltype(kWordTag)> kLeftTag;
  Words sums[Rows];
#pragma GCC unroll 4
  for (Words& sum : sums) sum = start;
  for (int64_t segment = 0; segment < p.segments; ++segment) {
    const Words weight = load_words(weights + segment * kLanes);
#pragma GCC unroll 4
    for (int64_t r = 0; r < Rows; ++r) {
      const Left* a =
          reinterpret_cast<const Left*>(p.a + p.row_offsets[row + r] + p.segment_offsets[segment]) +
          column;
      Left few[kLanes] = {};
      if (IsTail) std::copy_n(a, p.columns - column, few);
      sums[r] =
          sums[r] +
          multiply_shorts(hn::PromoteTo(kWordTag, hn::LoadU(kLeftTag, IsTail ? few : a)), weight);
    }
  }
#pragma GCC unroll 4
  for (int64_t r = 0; r < Rows; ++r) {
    const V result = p.scales == nullptr
                         ? hn::BitCast(kTag, sums[r])
                         : hn::MulAdd(hn::ConvertTo(kTag, sums[r]), load(p.scales + column),
                                      p.bias != nullptr ? load(p.bias + column) : zeros());
    store_columns(result, p.c + (row + r) * p.c_stride, column, p.columns);
  }
}

template <class Left>
void multiply_channels(const ByteProduct& p) {
  for (int64_t column = 0; column < p.columns; column += kLanes) {
    const int32_t* panel = p.panels + column / kPanelWidth * kPanelWidth * p.segments;
    const Words zero_point =
        p.zero_points != nullptr ? load_words(p.zero_points + column) : hn::Zero(kWordTag);
    Words start = hn::Zero(kWordTag);
    for (int64_t segment = 0; segment < p.segments; ++segment) {
      const Words quad = load_words(panel + segment * kPanelWidth + column % kPanelWidth);
      const Words weight = hn::ShiftRight<24>(hn::ShiftLeft<24>(quad)) - zero_point;
      start = start - weight * hn::Set(kWordTag, p.a_zero_point);
      hn::StoreU(as_short_factor(weight), kWordTag, p.scratch + segment * kLanes);
    }
    int64_t row = 0;
    for (; column + kLanes <= p.columns && row + 4 <= p.rows; row += 4)
      multiply_channel_tile<Left, 4, false>(p, row, column, p.scratch, start);
    for (; row < p.rows; ++row) {
      column + kLanes <= p.columns
          ? multiply_channel_tile<Left, 1, false>(p, row, column, p.scratch, start)
          : multiply_channel_tile<Left, 1, true>(p, row, column, p.scratch, start);
    }
  }
}

}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
