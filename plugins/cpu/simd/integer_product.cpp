#include "simd/integer_product.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/integer_product.cpp"
#include <hwy/foreach_target.h>

#include "simd/integer_dots-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {
namespace {

// Bytes by which fetching leads reading, where each weight is used once.
constexpr int64_t kStreamingLead = 4096;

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

// A tile with fewer rows than Rows computes its last row several times, and stores it once.
template <class Dot, int64_t Rows, bool IsWidened>
HWY_NOINLINE void multiply_byte_tile(const ByteProduct& p, int64_t row, int64_t rows,
                                     int64_t column, const int32_t* b, const int32_t* row_sums,
                                     Upcoming upcoming) {
  constexpr int kHalves = Dot::kWidens ? 2 : 1;
  Words sums[kTileVectors][Rows];
#pragma GCC unroll 4
  for (int64_t v = 0; v < kTileVectors; ++v) {
    const Words start =
        load_words(p.column_sums + column + v * kLanes) * hn::Set(kWordTag, -p.a_zero_point);
#pragma GCC unroll 8
    for (Words& sum : sums[v]) sum = start;
  }
  const std::byte* a[Rows];
#pragma GCC unroll 8
  for (int64_t r = 0; r < Rows; ++r) a[r] = p.a + p.row_offsets[row + HWY_MIN(r, rows - 1)];
  for (int64_t segment = 0; segment < p.segments; ++segment) {
    int64_t at = p.segment_offsets[segment];
    for (const int64_t end = at + p.quads * 4 * kHalves; at < end; at += 4 * kHalves) {
      upcoming.fetch<Rows <= 2 ? 4 * kPanelWidth : 64>();
#pragma GCC unroll 2
      for (int half = 0; half < kHalves; ++half) {
        Words right[kTileVectors];
#pragma GCC unroll 4
        for (int64_t v = 0; v < kTileVectors; ++v) {
          right[v] = load_words(b + (IsWidened ? half * kPanelWidth : 0) + v * kLanes);
          if constexpr (Dot::kWidens && !IsWidened) right[v] = Dot::widen(right[v], half);
        }
#pragma GCC unroll 8
        for (int64_t r = 0; r < Rows; ++r) {
          const Words left = splat_word(a[r] + at + 4 * half);
#pragma GCC unroll 4
          for (int64_t v = 0; v < kTileVectors; ++v)
            sums[v][r] = Dot::add(sums[v][r], left, right[v]);
        }
      }
      b += IsWidened ? 2 * kPanelWidth : kPanelWidth;
    }
  }
  float* c = p.c + row * p.c_stride;
  const int64_t stride = p.c_stride;
  const int64_t columns = p.columns;
  const bool is_scaled = p.scales != nullptr;
#pragma GCC unroll 4
  for (int64_t v = 0; v < kTileVectors; ++v) {
    const int64_t n = column + v * kLanes;
    if (p.zero_points != nullptr) {
#pragma GCC unroll 8
      for (int64_t r = 0; r < Rows; ++r)
        sums[v][r] = sums[v][r] - load_words(p.zero_points + n) *
                                      hn::Set(kWordTag, row_sums[row + HWY_MIN(r, rows - 1)]);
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

template <class Dot>
void multiply_bytes(const ByteProduct& p) {
  const int64_t quads = p.segments * p.quads;
  int32_t* row_sums = p.scratch + 2 * quads * kPanelWidth;
  if (p.zero_points != nullptr)
    sum_rows<std::conditional_t<Dot::kWidens, int16_t, uint8_t>>(p, row_sums);
  const int64_t tiles = (p.rows + 5) / 6;
  for (int64_t column = 0; column < p.columns; column += kPanelWidth) {
    const int32_t* panel = p.panels + column * quads;
    const auto upcoming = [&](int64_t tile) {
      return Upcoming(panel, quads, 4 * kPanelWidth, tile, tiles);
    };
    if (p.rows <= 2) {
      (p.rows == 1
           ? multiply_byte_tile<Dot, 1, false>
           : multiply_byte_tile<Dot, 2, false>)(p, 0, p.rows, column, panel, row_sums, upcoming(0));
      continue;
    }
    const int32_t* b = Dot::kWidens ? p.scratch : panel;
    if constexpr (Dot::kWidens) {
      for (int64_t at = 0; at < quads * kPanelWidth; at += kLanes) {
        int32_t* target = p.scratch + at + (at & -kPanelWidth);
        hn::StoreU(Dot::widen(load_words(panel + at), 0), kWordTag, target);
        hn::StoreU(Dot::widen(load_words(panel + at), 1), kWordTag, target + kPanelWidth);
      }
    }
    for (int64_t row = 0, tile = 0, rows = 0; row < p.rows; row += rows, ++tile) {
      const int64_t left = p.rows - row;
      rows = left == 7 || left == 8 ? 4 : HWY_MIN(left, 6);
      (rows > 4 ? multiply_byte_tile<Dot, 6, Dot::kWidens>
                : multiply_byte_tile<Dot, 4, Dot::kWidens>)(p, row, rows, column, b, row_sums,
                                                            upcoming(tile));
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
HWY_NOINLINE void multiply_block_tile(const NibbleProduct& p, int64_t row, int64_t rows,
                                      int64_t column, const uint32_t* b, Upcoming upcoming) {
  constexpr int64_t kRowsOfWords = words_per_block(HasZeroPoints);
  const LeftBlock* a[Rows];
  V sums[kTileVectors][Rows];
#pragma GCC unroll 4
  for (int64_t r = 0; r < Rows; ++r) {
    a[r] = p.a + (row + HWY_MIN(r, rows - 1)) * p.blocks;
#pragma GCC unroll 4
    for (int64_t v = 0; v < kTileVectors; ++v) sums[v][r] = zeros();
  }
  const Words mask = hn::Set(kWordTag, 0x0F0F0F0F);
  for (int64_t block = 0, blocks = p.blocks; block < blocks;
       ++block, b += kRowsOfWords * kPanelWidth) {
    upcoming.fetch<Rows == 1 ? 4 * kRowsOfWords * kPanelWidth : 2 * kPanelWidth>();
    Words dots[kTileVectors][Rows];
#pragma GCC unroll 8
    for (int64_t quad = 0; quad < kBlockDepth / 4; ++quad) {
      Words right[kTileVectors];
#pragma GCC unroll 4
      for (int64_t v = 0; v < kTileVectors; ++v) {
        const Words both = load_words(b + (kRowsOfWords - 4 + quad / 2) * kPanelWidth + v * kLanes);
        right[v] = (quad % 2 == 0 ? both : hn::ShiftRight<4>(both)) & mask;
      }
#pragma GCC unroll 4
      for (int64_t r = 0; r < Rows; ++r) {
        const Words left = splat_word(a[r][block].values.data() + 4 * quad);
#pragma GCC unroll 4
        for (int64_t v = 0; v < kTileVectors; ++v)
          dots[v][r] = Dot::add(quad == 0 ? hn::Zero(kWordTag) : dots[v][r], right[v], left);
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
#pragma GCC unroll 4
  for (int64_t v = 0; v < kTileVectors; ++v) {
    const int64_t n = column + v * kLanes;
    const V bias = p.bias != nullptr && n < p.columns
                       ? load_first(p.bias + n, HWY_MIN(kLanes, p.columns - n))
                       : zeros();
#pragma GCC unroll 4
    for (int64_t r = 0; r < Rows; ++r) {
      if (r < rows) store_columns(sums[v][r] + bias, p.c + (row + r) * p.c_stride, n, p.columns);
    }
  }
}

template <class Dot, bool HasZeroPoints>
void multiply_block_panels(const NibbleProduct& p) {
  constexpr int64_t kWords = words_per_block(HasZeroPoints);
  const int64_t tiles = (p.rows + 3) / 4;
  for (int64_t column = 0; column < p.columns; column += kPanelWidth) {
    const uint32_t* panel = p.panels + column * p.blocks * kWords;
    for (int64_t tile = 0; tile < tiles; ++tile) {
      const int64_t rows = HWY_MIN(p.rows - 4 * tile, 4);
      (rows == 1 ? multiply_block_tile<Dot, 1, HasZeroPoints>
                 : multiply_block_tile<Dot, 4, HasZeroPoints>)(p, 4 * tile, rows, column, panel,
                                                               Upcoming(panel, p.blocks,
                                                                        4 * kWords * kPanelWidth,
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
    ForBytes::kWidens ? 2 : 1,   {0, ForBytes::kWidens ? 2 : 1, ForBytes::kWidens ? 1 : 2, 3},
    multiply_bytes<ForBytes>,    round_left,
    multiply_blocks<ForNibbles>, unpack_blocks};

const IntegerProductLoops& table() {
#ifdef OPDOCK_X86_VECTORS
#if HWY_TARGET <= HWY_AVX2
  static const bool has_vnni = NativeDot::is_available();
  if (has_vnni) return kLoopsWith<NativeDot>;
#endif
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
