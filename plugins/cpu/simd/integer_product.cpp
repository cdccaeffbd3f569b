#include "simd/integer_product.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/integer_product.cpp"
#include <hwy/foreach_target.h>

#include "simd/integer_dots-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {
namespace {

// Bytes by which fetching leads reading, where each weight is used once.
constexpr int64_t kStreamingLead = 1024;

// What a tile fetches: `step` more bytes in each turn of its loop.
struct Upcoming {
  const char* address;
  int64_t step;

  // The tiles on one panel share out the next one. A single tile just stays ahead of itself.
  Upcoming(const void* panel, int64_t turns, int64_t turn_bytes, int64_t tile, int64_t tiles)
      : address(static_cast<const char*>(panel)), step((turn_bytes + tiles - 1) / tiles) {
    address += tiles == 1 ? kStreamingLead : turns * (turn_bytes + tile * step);
  }
  template <int64_t MostBytes>
  HWY_INLINE void fetch() {
#pragma GCC unroll 8
    for (int64_t at = 0; at < MostBytes; at += 64) prefetch_line(address + at);
    address += step;
  }
};

HWY_INLINE void store_columns(V value, float* row, int64_t column, int64_t columns) {
  if (HWY_LIKELY(column + kLanes <= columns)) return store(value, row + column);
  if (column < columns) store_first(value, row + column, columns - column);
}

// What the tiles on one panel share.
struct BytePanel {
  int64_t column;
  const int32_t* weights;
  const int32_t* row_sums;   // less the zero points
  const int32_t* row_terms;  // what add_crossed adds too much
  Words starts[kTileVectors];
};

// A tile with fewer rows than Rows computes its last row several times, and stores it once.
template <class Dot, int64_t Rows, bool IsCrossed>
HWY_NOINLINE void multiply_byte_tile(const ByteProduct& p, const BytePanel& panel, int64_t row,
                                     int64_t rows, Upcoming upcoming) {
  constexpr int64_t kHalves = Dot::kWidens ? 2 : 1;
  Words sums[kTileVectors][Rows];
  const std::byte* a[Rows];
#pragma GCC unroll 8
  for (int64_t r = 0; r < Rows; ++r) {
    const int64_t index = row + HWY_MIN(r, rows - 1);
    a[r] = p.a + p.row_offsets[index];
#pragma GCC unroll 4
    for (int64_t v = 0; v < kTileVectors; ++v)
      sums[v][r] =
          IsCrossed ? panel.starts[v] - splat_word(panel.row_terms + index) : panel.starts[v];
  }
  const int32_t* b = panel.weights;
  for (int64_t segment = 0; segment < p.segments; ++segment) {
    int64_t at = p.segment_offsets[segment];
    for (const int64_t end = at + p.quads * 4 * kHalves; at < end; at += 4 * kHalves) {
      upcoming.fetch<Rows <= 2 ? 4 * kPanelWidth : 64>();
      Words right[kTileVectors][kHalves];
#pragma GCC unroll 8
      for (int64_t i = 0; i < kTileVectors * kHalves; ++i) {
        Words& words = right[i / kHalves][i % kHalves] =
            load_words(b + (IsCrossed ? i : i / kHalves) * kLanes);
        if constexpr (Dot::kWidens && !IsCrossed) words = Dot::widen(words, i % 2);
      }
#pragma GCC unroll 8
      for (int64_t r = 0; r < Rows; ++r) {
        const Words first = splat_word(a[r] + at);
        const Words last = splat_word(a[r] + at + 4 * (kHalves - 1));
#pragma GCC unroll 4
        for (int64_t v = 0; v < kTileVectors; ++v) {
          if constexpr (IsCrossed) {
            sums[v][r] = Dot::add_crossed(sums[v][r], first, last, right[v][0], right[v][1]);
          } else {
            sums[v][r] = Dot::add(sums[v][r], first, right[v][0]);
            if constexpr (Dot::kWidens) sums[v][r] = Dot::add(sums[v][r], last, right[v][1]);
          }
        }
      }
      b += IsCrossed ? 2 * kPanelWidth : kPanelWidth;
    }
  }
  float* c = p.c + row * p.c_stride;
  const int64_t stride = p.c_stride;
  const int64_t columns = p.columns;
  const bool is_scaled = p.scales != nullptr;
#pragma GCC unroll 4
  for (int64_t v = 0; v < kTileVectors; ++v) {
    const int64_t n = panel.column + v * kLanes;
    if (p.zero_points != nullptr) {
#pragma GCC unroll 8
      for (int64_t r = 0; r < Rows; ++r)
        sums[v][r] = sums[v][r] - load_words(p.zero_points + n) *
                                      hn::Set(kWordTag, panel.row_sums[row + HWY_MIN(r, rows - 1)]);
    }
    const V scale = is_scaled ? load(p.scales + n) : zeros();
    const V bias = p.bias != nullptr ? load(p.bias + n) : zeros();
#pragma GCC unroll 8
    for (int64_t r = 0; r < Rows; ++r) {
      if (r >= rows) break;
      store_columns(is_scaled ? hn::MulAdd(hn::ConvertTo(kTag, sums[v][r]), scale, bias)
                              : hn::BitCast(kTag, sums[v][r]),
                    c + r * stride, n, columns);
    }
  }
}

template <class Left>
void sum_rows(const ByteProduct& p, int32_t* sums) {
  constexpr hn::Rebind<Left, decltype(kWordTag)> kLeftTag;
  const int64_t count = 4 * p.quads;
  for (int64_t r = 0; r < p.rows; ++r) {
    Words vectors = hn::Zero(kWordTag);
    int64_t rest = -p.a_zero_point * count * p.segments;
    for (int64_t segment = 0; segment < p.segments; ++segment) {
      const auto* a =
          reinterpret_cast<const Left*>(p.a + p.row_offsets[r] + p.segment_offsets[segment]);
      int64_t at = 0;
      for (; at + kLanes <= count; at += kLanes)
        vectors = vectors + hn::PromoteTo(kWordTag, hn::LoadU(kLeftTag, a + at));
      for (; at < count; ++at) rest += a[at];
    }
    sums[r] = static_cast<int32_t>(rest + hn::GetLane(hn::SumOfLanes(kWordTag, vectors)));
  }
}

template <class Byte>
void widen_bytes(const Byte* source, int16_t* target, int64_t count) {
  constexpr hn::ScalableTag<int16_t> kWide;
  constexpr hn::Rebind<Byte, decltype(kWide)> kNarrow;
  constexpr auto kStep = static_cast<int64_t>(hn::MaxLanes(kWide));
  int64_t at = 0;
  for (; at + kStep <= count; at += kStep)
    hn::StoreU(hn::PromoteTo(kWide, hn::LoadU(kNarrow, source + at)), kWide, target + at);
  std::copy(source + at, source + count, target + at);
}

template <class Dot>
void convert_left(const std::byte* source, bool is_signed, std::byte* target, int64_t count) {
  if constexpr (Dot::kWidens) {
    auto* wide = reinterpret_cast<int16_t*>(target);
    is_signed ? widen_bytes(reinterpret_cast<const int8_t*>(source), wide, count)
              : widen_bytes(reinterpret_cast<const uint8_t*>(source), wide, count);
  } else {
    const bool moves = is_signed != std::is_signed_v<typename Dot::Left>;
    const auto flip = static_cast<std::byte>(moves ? 0x80 : 0);
    const Words flips = hn::Set(kWordTag, static_cast<int32_t>(moves ? 0x80808080U : 0));
    int64_t at = 0;
    for (; at + 4 * kLanes <= count; at += 4 * kLanes)
      hn::StoreU(load_words(source + at) ^ flips, kWordTag,
                 reinterpret_cast<int32_t*>(target + at));
    for (; at < count; ++at) target[at] = source[at] ^ flip;
  }
}

template <class Dot>
void find_row_terms(const ByteProduct& p, int32_t* terms) {
  for (int64_t r = 0; r < p.rows; ++r) {
    Words twice = hn::Zero(kWordTag);
    for (int64_t segment = 0; segment < p.segments; ++segment) {
      const auto* a =
          reinterpret_cast<const float*>(p.a + p.row_offsets[r] + p.segment_offsets[segment]);
      for_each_vector(2 * p.quads, [&](int64_t at, auto lanes) HWY_ATTR {
        const Words words = hn::BitCast(kWordTag, lanes.read(a + at));
        twice = Dot::add(twice, words, Dot::swap_neighbours(words));
      });
    }
    terms[r] = hn::GetLane(hn::SumOfLanes(kWordTag, hn::OddEven(twice, hn::Zero(kWordTag))));
  }
}

template <class Dot>
void widen_panel(BytePanel& panel, int64_t quads, int32_t* target) {
  const int32_t* source = std::exchange(panel.weights, target);
  Words terms[kTileVectors];
#pragma GCC unroll 4
  for (Words& term : terms) term = hn::Zero(kWordTag);
  for (int64_t quad = 0; quad < quads; ++quad) {
#pragma GCC unroll 4
    for (int64_t v = 0; v < kTileVectors; ++v, source += kLanes, target += 2 * kLanes) {
      const Words first = Dot::widen(load_words(source), 0);
      const Words last = Dot::widen(load_words(source), 1);
      hn::StoreU(first, kWordTag, target);
      hn::StoreU(last, kWordTag, target + kLanes);
      terms[v] = Dot::add(terms[v], first, last);
    }
  }
#pragma GCC unroll 4
  for (int64_t v = 0; v < kTileVectors; ++v) panel.starts[v] = panel.starts[v] - terms[v];
}

template <class Dot>
void multiply_bytes(const ByteProduct& p) {
  constexpr int64_t kRows = Dot::kWidens ? 4 : 6;
  const int64_t quads = p.segments * p.quads;
  int32_t* row_sums = p.scratch + 2 * quads * kPanelWidth;
  int32_t* row_terms = row_sums + p.rows;
  if (p.zero_points != nullptr) sum_rows<typename Dot::Left>(p, row_sums);
  if constexpr (Dot::kWidens) {
    if (p.rows > 2) find_row_terms<Dot>(p, row_terms);
  }
  const int64_t tiles = (p.rows + kRows - 1) / kRows;
  for (int64_t column = 0; column < p.columns; column += kPanelWidth) {
    const int32_t* weights = p.panels + column * quads;
    BytePanel panel{column, weights, row_sums, row_terms, {}};
    for (int64_t v = 0; v < kTileVectors; ++v)
      panel.starts[v] =
          load_words(p.column_sums + column + v * kLanes) * hn::Set(kWordTag, -p.a_zero_point);
    if constexpr (Dot::kWidens) {
      if (p.rows > 2) widen_panel<Dot>(panel, quads, p.scratch);
    }
    for (int64_t row = 0, tile = 0, rows = 0; row < p.rows; row += rows, ++tile) {
      const int64_t left = p.rows - row;
      rows = left == 7 || left == 8 ? 4 : HWY_MIN(left, kRows);
      auto* multiply = rows > 4 ? multiply_byte_tile<Dot, kRows, Dot::kWidens>
                                : multiply_byte_tile<Dot, 4, Dot::kWidens>;
      if (rows == 1) multiply = multiply_byte_tile<Dot, 1, Dot::kWidens>;
      if (p.rows <= 2)
        multiply =
            p.rows == 1 ? multiply_byte_tile<Dot, 1, false> : multiply_byte_tile<Dot, 2, false>;
      multiply(p, panel, row, rows, Upcoming(weights, quads, 4 * kPanelWidth, tile, tiles));
    }
  }
}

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

void round_left(const float* x, int64_t count, LeftBlock* block) {
  constexpr int64_t kVectors = kBlockDepth / kLanes;
  constexpr hn::Rebind<int8_t, decltype(kWordTag)> kByteTag;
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
      hn::StoreU(hn::DemoteTo(kByteTag, rounded), kByteTag, block->values.data() + v * kLanes);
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
  V sums[Streams][kTileVectors][Rows] = {};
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

void unpack_blocks(const uint32_t* b, int64_t blocks, bool has_zero_points, int64_t vectors,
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

template <class ForBytes, class ForNibbles = ForBytes>
constexpr IntegerProductLoops kLoopsWith{
    sizeof(typename ForBytes::Left),
    std::is_signed_v<typename ForBytes::Left>,
    {0, ForBytes::kWidens ? 2 : 1, ForBytes::kWidens ? 1 : 2, 3},
    convert_left<ForBytes>,
    multiply_bytes<ForBytes>,
    multiply_channels<typename ForBytes::Left>,
    round_left,
    multiply_blocks<ForNibbles>,
    unpack_blocks};

const IntegerProductLoops& table() {
#ifdef OPDOCK_NATIVE_DOT
  static const bool is_native = NativeDot::is_available();
  if (is_native) return kLoopsWith<NativeDot>;
#endif
#ifdef OPDOCK_X86_VECTORS
  return kLoopsWith<WideningDot, NibbleDot>;
#else
  return kLoopsWith<PortableDot>;
#endif
}

}  // namespace
}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdock::cpu {
HWY_EXPORT(table);
const IntegerProductLoops& integer_product_loops() { return HWY_DYNAMIC_DISPATCH(table)(); }
}  // namespace opdock::cpu
#endif
