// The tiles of NibbleProduct.
// Highway includes this once for each target.
#if defined(OPDOCK_CPU_NIBBLE_TILES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OPDOCK_CPU_NIBBLE_TILES_INL
#undef OPDOCK_CPU_NIBBLE_TILES_INL
#else
#define OPDOCK_CPU_NIBBLE_TILES_INL
#endif

#include "simd/integer_dots-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {

inline void round_left(const float* x, int64_t count, LeftBlock* block) {
  constexpr int64_t kVectors = kBlockDepth / kLanes;
  constexpr hn::Rebind<int8_t, decltype(kWordTag)> kCodeTag;
  for (int64_t first = 0; first < count; first += kBlockDepth, ++block) {
    V values[kVectors];
    V peaks = zeros();
    V poison = zeros();  // NaN if any value is not finite
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVectors; ++v) {
      const int64_t at = first + v * kLanes;
      values[v] = HWY_LIKELY(at + kLanes <= count)
                      ? load(x + at)
                      : (at < count ? load_first(x + at, count - at) : zeros());
      peaks = hn::Max(peaks, hn::Abs(values[v]));
      poison = hn::MulAdd(values[v], zeros(), poison);
    }
    const V peak = hn::MaxOfLanes(kTag, peaks) + hn::SumOfLanes(kTag, poison);
    const auto is_usable = peak > splat(1e-30F);
    const V factor = splat(127) / peak;
    Words sums = hn::Zero(kWordTag);
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVectors; ++v) {
      const Words rounded = hn::NearestInt(hn::IfThenElseZero(is_usable, values[v] * factor));
      sums = sums + rounded;
      hn::StoreU(hn::DemoteTo(kCodeTag, rounded), kCodeTag, block->values.data() + v * kLanes);
    }
    block->scale = hn::GetLane(peak) * (1.0F / 127);
    block->offset = -8 * hn::GetLane(hn::SumOfLanes(kWordTag, sums));
  }
}

template <class Dot, int64_t Rows, bool HasZeroPoints>
HWY_INLINE void add_block(const LeftBlock* const (&a)[Rows], int64_t block, const uint32_t* b,
                          V (&sums)[kTileVectors][Rows]) {
  const uint32_t* codes = b + (words_per_block(HasZeroPoints) - 4) * kPanelWidth;
  const Words mask = hn::Set(kWordTag, 0x0F0F0F0F);
  Words dots[kTileVectors][Rows];
#pragma GCC unroll 8
  for (int64_t quad = 0; quad < kBlockDepth / 4; ++quad) {
    Words right[kTileVectors];
#pragma GCC unroll 4
    for (int64_t v = 0; v < kTileVectors; ++v) {
      const Words both = load_words(codes + quad / 2 * kPanelWidth + v * kLanes);
      right[v] = (quad % 2 == 0 ? both : hn::ShiftRight<4>(both)) & mask;
    }
#pragma GCC unroll 4
    for (int64_t r = 0; r < Rows; ++r) {
      const Words left = splat_word(a[r][block].values.data() + 4 * quad);
#pragma GCC unroll 4
      for (int64_t v = 0; v < kTileVectors; ++v)
        dots[v][r] = quad == 0 ? Dot::start(right[v], left) : Dot::add(dots[v][r], right[v], left);
    }
  }
#pragma GCC unroll 4
  for (int64_t r = 0; r < Rows; ++r) {
    const Words offset = hn::Set(kWordTag, a[r][block].offset);
#pragma GCC unroll 4
    for (int64_t v = 0; v < kTileVectors; ++v) {
      const auto* header = reinterpret_cast<const float*>(b) + v * kLanes;
      const Words dot = Dot::finish(dots[v][r]);
      const V centred = HasZeroPoints ? hn::MulAdd(load(header + kPanelWidth),
                                                   hn::ConvertTo(kTag, hn::ShiftRight<3>(offset)),
                                                   hn::ConvertTo(kTag, dot))
                                      : hn::ConvertTo(kTag, dot + offset);
      sums[v][r] = hn::MulAdd(centred, load(header) * splat(a[r][block].scale), sums[v][r]);
    }
  }
}

// For `Streams` panels, which are `gap` columns apart.
template <class Dot, int64_t Rows, int64_t Streams, bool HasZeroPoints>
HWY_NOINLINE void multiply_block_tile(const NibbleProduct& p, int64_t row, int64_t rows,
                                      int64_t column, int64_t gap, Upcoming upcoming) {
  constexpr int64_t kWords = words_per_block(HasZeroPoints);
  const LeftBlock* a[Rows];
#pragma GCC unroll 4
  for (int64_t r = 0; r < Rows; ++r) a[r] = p.a + (row + HWY_MIN(r, rows - 1)) * p.blocks;
  V sums[Streams][kTileVectors][Rows];
  // Empty braces would leave NEON's vectors as they are.
#pragma GCC unroll 16
  for (int64_t i = 0; i < Streams * kTileVectors * Rows; ++i)
    sums[i / Rows / kTileVectors][i / Rows % kTileVectors][i % Rows] = zeros();
  const uint32_t* b = p.panels + column * p.blocks * kWords;
  for (int64_t block = 0, blocks = p.blocks; block < blocks; ++block, b += kWords * kPanelWidth) {
    if (Streams == 1) upcoming.fetch<Rows == 1 ? 4 * kWords * kPanelWidth : 2 * kPanelWidth>();
    for (int64_t s = 0; s < Streams; ++s) {
      const uint32_t* own = b + s * gap * blocks * kWords;
      if (Streams > 1) Upcoming(own, 0, 0, 0, 1).fetch<4 * kWords * kPanelWidth>();
      add_block<Dot, Rows, HasZeroPoints>(a, block, own, sums[s]);
    }
  }
  for (int64_t i = 0; i < Streams * kTileVectors; ++i) {
    const int64_t n = column + i / kTileVectors * gap + i % kTileVectors * kLanes;
    const V bias = p.bias != nullptr && n < p.columns
                       ? load_first(p.bias + n, HWY_MIN(kLanes, p.columns - n))
                       : zeros();
    for (int64_t r = 0; r < rows; ++r)
      store_columns(sums[i / kTileVectors][i % kTileVectors][r] + bias,
                    p.c + (row + r) * p.c_stride, n, p.columns);
  }
}

template <class Dot, bool HasZeroPoints>
void multiply_block_panels(const NibbleProduct& p) {
  constexpr int64_t kWords = words_per_block(HasZeroPoints);
  const int64_t tiles = (p.rows + 3) / 4;
  const int64_t gap = p.rows == 1 ? p.columns / (kRowStreams * kPanelWidth) * kPanelWidth : 0;
  for (int64_t column = 0; column < p.columns; column += kPanelWidth) {
    if (column >= gap && column < kRowStreams * gap) continue;  // done beside an earlier panel
    for (int64_t tile = 0; tile < tiles; ++tile) {
      const int64_t rows = HWY_MIN(p.rows - 4 * tile, 4);
      auto* multiply = rows == 1 ? multiply_block_tile<Dot, 1, 1, HasZeroPoints>
                                 : multiply_block_tile<Dot, 4, 1, HasZeroPoints>;
      if (column < gap) multiply = multiply_block_tile<Dot, 1, kRowStreams, HasZeroPoints>;
      multiply(p, 4 * tile, rows, column, gap,
               Upcoming(p.panels + column * p.blocks * kWords, p.blocks, 4 * kWords * kPanelWidth,
                        tile, tiles));
    }
  }
}

template <class Dot>
void multiply_blocks(const NibbleProduct& p) {
  p.has_zero_points ? multiply_block_panels<Dot, true>(p) : multiply_block_panels<Dot, false>(p);
}

inline void unpack_blocks(const uint32_t* b, int64_t blocks, bool has_zero_points, int64_t vectors,
                          float* target) {
  const int64_t width = vectors * kLanes;
  const int64_t words = words_per_block(has_zero_points);
  for (int64_t block = 0; block < blocks;
       ++block, b += words * kPanelWidth, target += kBlockDepth * width) {
    for (int64_t at = 0; at < width; at += kLanes) {
      const auto* header = reinterpret_cast<const float*>(b) + at;
      const V scale = load(header);
      const V zero_point = has_zero_points ? load(header + kPanelWidth) : splat(8);
      for (int64_t eight = 0; eight < 4; ++eight) {
        const uint32_t* source = b + (words - 4 + eight) * kPanelWidth + at;
        prefetch_line(source + kStreamingLead / 4);
        Words codes = load_words(source);
#pragma GCC unroll 8
        for (int64_t nibble = 0; nibble < 8; ++nibble, codes = hn::ShiftRight<4>(codes)) {
          const V code = hn::ConvertTo(kTag, codes & hn::Set(kWordTag, 15));
          store((code - zero_point) * scale,
                target + (8 * eight + nibble % 2 * 4 + nibble / 2) * width + at);
        }
      }
    }
  }
}

}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
