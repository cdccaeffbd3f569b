// The tiles of ByteProduct.
// Highway includes this once for each target.
#if defined(OPDOCK_CPU_BYTE_TILES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OPDOCK_CPU_BYTE_TILES_INL
#undef OPDOCK_CPU_BYTE_TILES_INL
#else
#define OPDOCK_CPU_BYTE_TILES_INL
#endif

#include "simd/integer_dots-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {

// What the tiles on one panel share.
struct BytePanel {
  int64_t column;
  const int32_t* weights;
  const int32_t* row_sums;   // less the zero points
  const int32_t* row_terms;  // what add_crossed adds too much
  Words starts[kTileVectors];
};

template <int64_t Rows>
HWY_INLINE void finish_byte_tile(const ByteProduct& p, const BytePanel& panel, int64_t row,
                                 int64_t rows, Words (&sums)[kTileVectors][Rows]) {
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
  finish_byte_tile(p, panel, row, rows, sums);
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

// With the sums that each of A's elements is `excess` too large for.
HWY_INLINE BytePanel open_panel(const ByteProduct& p, int64_t column, int32_t excess) {
  BytePanel panel{
      column, p.panels + column * p.segments * p.quads, p.scratch, p.scratch + p.rows, {}};
  for (int64_t v = 0; v < kTileVectors; ++v)
    panel.starts[v] = load_words(p.column_sums + column + v * kLanes) * hn::Set(kWordTag, -excess);
  return panel;
}

// Of scratch memory: a sum and a term for each row, and a widened panel.
inline int64_t tile_words(int64_t rows, int64_t quads) {
  return (2 * rows + 15) / 16 * 16 + 2 * quads * kPanelWidth;
}

template <class Dot>
void multiply_bytes(const ByteProduct& p) {
  constexpr int64_t kRows = Dot::kWidens ? 4 : 6;
  const int64_t quads = p.segments * p.quads;
  if (p.zero_points != nullptr) sum_rows<typename Dot::Left>(p, p.scratch);
  if constexpr (Dot::kWidens) {
    if (p.rows > 2) find_row_terms<Dot>(p, p.scratch + p.rows);
  }
  const int64_t tiles = (p.rows + kRows - 1) / kRows;
  for (int64_t column = 0; column < p.columns; column += kPanelWidth) {
    BytePanel panel = open_panel(p, column, p.a_zero_point);
    const int32_t* weights = panel.weights;
    if constexpr (Dot::kWidens) {
      if (p.rows > 2) widen_panel<Dot>(panel, quads, p.scratch + tile_words(p.rows, 0));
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

}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
