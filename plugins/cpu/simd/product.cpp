#include "simd/product.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/product.cpp"
#include <hwy/foreach_target.h>

#include "simd/fused_activation-inl.hpp"
#include "simd/panel_steps-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {
namespace {

// A tile's sums, a row of B and one element of A must all fit the registers.
constexpr int64_t kTileRows = 6;

template <int64_t Rows, bool IsTail>
HWY_INLINE void finish_column(const Product& p, V (&sums)[Rows], float* const* c, int64_t rows,
                              int64_t offset, int64_t column, Lanes<IsTail> lanes) {
  if (p.factors != nullptr) {
    const V factor = lanes.read(p.factors + column + offset);
    const V bias = p.accumulate ? zeros() : lanes.read(p.bias + column + offset);
#pragma GCC unroll 8
    for (V& sum : sums) sum = hn::MulAdd(sum, factor, bias);
  }
  const Activator activate(p.activation, column + offset, lanes);
  const float* addend = p.accumulate ? p.c : p.addend;
  const float* origin = p.c;
#pragma GCC unroll 8
  for (int64_t r = 0; r < Rows; ++r) {
    if (r >= rows) break;
    float* target = c[r] + offset;
    lanes.write(
        activate(addend == nullptr ? sums[r] : sums[r] + lanes.read(addend + (target - origin))),
        target);
  }
}

// What the next product will read is fetched evenly, so that no tile waits for memory.
struct Fetching {
  int64_t done = 0;
  int64_t step;  // floats in each turn of a tile's loop

  explicit Fetching(const Product& p) {
    const int64_t turns = (p.rows + kTileRows - 1) / kTileRows *
                          ((p.columns + kPanelWidth - 1) / kPanelWidth) * p.depth;
    constexpr int64_t kLeastStep = 3;
    step = p.upcoming_size == 0 ? 0
                                : std::clamp<int64_t>((p.upcoming_size - 1) / HWY_MAX(turns, 1) + 1,
                                                      kLeastStep, kFloatsPerLine);
  }
};

// A tile with fewer rows than Rows computes its last row several times, and stores it once.
template <class Step, int64_t Rows, int64_t Width, bool IsIndirect>
HWY_NOINLINE void multiply_tile(const Product& p, int64_t row, int64_t rows, int64_t column,
                                Fetching& fetched) {
  const float* a[Rows];
  float* c[Rows];
#pragma GCC unroll 8
  for (int64_t r = 0; r < Rows; ++r) {
    const int64_t index = row + HWY_MIN(r, rows - 1);
    a[r] = p.a + (IsIndirect ? p.row_offsets[index] : index * p.a_stride);
    c[r] = p.c + index * p.c_stride + column;
  }
  const int64_t last_lanes = HWY_MIN(p.columns - column - (Width - 1) * kLanes, kLanes);

  V sums[Width][Rows];
#pragma GCC unroll 4
  for (int64_t v = 0; v < Width; ++v) {
    V start = zeros();
    if (p.bias != nullptr && !p.accumulate && p.factors == nullptr) {
      const float* bias = p.bias + column + v * kLanes;
      start = v + 1 < Width ? load(bias) : load_first(bias, last_lanes);
    }
#pragma GCC unroll 8
    for (int64_t r = 0; r < Rows; ++r) {
      sums[v][r] = start;
      if (v * kLanes % kFloatsPerLine != 0) continue;
      __builtin_prefetch(c[r] + v * kLanes, 1);
      if (p.addend != nullptr) __builtin_prefetch(p.addend + (c[r] - p.c) + v * kLanes);
    }
  }

  const float* b = p.panels + column * p.packed_depth + p.first_packed_row * Width * kLanes;
  const int64_t* offsets = p.depth_offsets;
  const int64_t depth = p.depth;
  const float* upcoming = b;
  int64_t fetch_step = 0;
  if (fetched.done < p.upcoming_size) {
    upcoming = p.upcoming + fetched.done;
    fetch_step = fetched.step;
    fetched.done += fetch_step * depth;
  } else if (const int64_t next = row + rows + column / kPanelWidth; !IsIndirect && next < p.rows) {
    // The rows of A are too short for the hardware's prefetcher, so each panel fetches a later one.
    upcoming = p.a + next * p.a_stride;
    fetch_step = Step::kParts;
  }
#pragma GCC unroll 2
  for (int64_t k = 0; k < depth; ++k, b += Width * kLanes) {
    const int64_t offset = IsIndirect ? offsets[k] : k * Step::kParts;
    prefetch_line(upcoming + k * fetch_step);
#pragma GCC unroll 2
    for (int64_t part = 0; part < Step::kParts; ++part) {
      // Or GCC keeps the words from one part for the next, and runs out of registers.
      if (part > 0) asm volatile("" : "+r"(b));
      V right[Width];
#pragma GCC unroll 4
      for (int64_t v = 0; v < Width; ++v) right[v] = Step::right(b + v * kLanes, part);
#pragma GCC unroll 8
      for (int64_t r = 0; r < Rows; ++r) {
        const V left = splat(a[r][offset + part]);
#pragma GCC unroll 4
        for (int64_t v = 0; v < Width; ++v) sums[v][r] = Step::add(sums[v][r], left, right[v]);
      }
    }
  }

#pragma GCC unroll 4
  for (int64_t v = 0; v < Width; ++v) {
    if (v + 1 < Width || last_lanes == kLanes) {
      finish_column(p, sums[v], c, rows, v * kLanes, column, Lanes<false>());
    } else {
      finish_column(p, sums[v], c, rows, v * kLanes, column, Lanes<true>{last_lanes});
    }
  }
}

template <class Step, int64_t Rows, bool IsIndirect, int64_t Width = kTileVectors>
HWY_INLINE void multiply_rows(const Product& p, int64_t row, int64_t rows, Fetching& fetched,
                              int64_t column = 0) {
  for (; p.columns - column > (Width - 1) * kLanes; column += kPanelWidth) {
    multiply_tile<Step, Rows, Width, IsIndirect>(p, row, rows, column, fetched);
  }
  if constexpr (Width > 1)
    multiply_rows<Step, Rows, IsIndirect, Width - 1>(p, row, rows, fetched, column);
}

// Returns how many columns it has done.
template <class Step>
int64_t stream_row(const Product& p) {
  constexpr int64_t kLead = 128;
  const int64_t gap = p.columns / (kRowStreams * kPanelWidth) * kPanelWidth;
  const bool starts_from_bias = p.bias != nullptr && !p.accumulate && p.factors == nullptr;
  for (int64_t column = 0; column < gap; column += kPanelWidth) {
    const auto column_of = [&](int64_t i) {
      return column + i / kTileVectors * gap + i % kTileVectors * kLanes;
    };
    V sums[kRowStreams * kTileVectors][1];
#pragma GCC unroll 16
    for (int64_t i = 0; i < kRowStreams * kTileVectors; ++i)
      sums[i][0] = starts_from_bias ? load(p.bias + column_of(i)) : zeros();
    const float* b = p.panels + column * p.packed_depth + p.first_packed_row * kPanelWidth;
    const float* a = p.a;
    for (int64_t k = 0; k < p.depth; ++k, b += kPanelWidth) {
#pragma GCC unroll 16
      for (int64_t i = 0; i < kRowStreams * kTileVectors; ++i) {
        const float* right =
            b + i / kTileVectors * gap * p.packed_depth + i % kTileVectors * kLanes;
        if (i % kTileVectors * kLanes % kFloatsPerLine == 0) __builtin_prefetch(right + kLead);
#pragma GCC unroll 2
        for (int64_t part = 0; part < Step::kParts; ++part)
          sums[i][0] =
              Step::add(sums[i][0], splat(a[k * Step::kParts + part]), Step::right(right, part));
      }
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < kRowStreams * kTileVectors; ++i)
      finish_column(p, sums[i], &p.c, 1, column_of(i), 0, Lanes<false>());
  }
  return kRowStreams * gap;
}

template <class Step, bool IsIndirect = false>
void multiply_block(const Product& p) {
  Fetching fetched(p);
  if (!IsIndirect && p.rows == 1)
    return multiply_rows<Step, 1, false>(p, 0, 1, fetched, stream_row<Step>(p));
  for (int64_t row = 0; row < p.rows;) {
    const int64_t left = p.rows - row;
    // Seven or eight rows are better split evenly, as a low tile waits for memory.
    const int64_t rows = left == 7 || left == 8 ? 4 : HWY_MIN(left, kTileRows);
    if (rows > 4) {
      multiply_rows<Step, kTileRows, IsIndirect>(p, row, rows, fetched);
    } else if (IsIndirect || rows > 1) {
      multiply_rows<Step, 4, IsIndirect>(p, row, rows, fetched);
    } else {
      multiply_rows<Step, 1, false>(p, row, rows, fetched);
    }
    row += rows;
  }
}

template <class Step>
void multiply_in_any_way(const Product& p) {
  p.depth_offsets != nullptr ? multiply_block<Step, true>(p) : multiply_block<Step>(p);
}

void multiply(const Product& p) {
  if (p.format == PanelFormat::float32) return multiply_in_any_way<FloatStep>(p);
  if constexpr (Float16Step::kIsNative) {
    if (p.format == PanelFormat::float16) return multiply_block<Float16Step>(p);
  }
  if constexpr (RoundedStep::kIsCompiled) {
    if (p.format == PanelFormat::rounded) return multiply_in_any_way<RoundedStep>(p);
  }
  multiply_block<BFloat16Step>(p);
}

void copy_padded(const float* source, int64_t stride, int64_t rows, int64_t columns, float* target,
                 int64_t target_stride) {
  for (int64_t r = 0; r < rows; ++r, source += stride, target += target_stride) {
    int64_t at = 0;
    for (; at + kLanes <= columns; at += kLanes) store(load(source + at), target + at);
    if (at < columns) store(load_first(source + at, columns - at), target + at);
  }
}

#if HWY_TARGET != HWY_SCALAR
// Four floats from each of the rows that are `stride` apart, one row for each 128-bit block.
template <class D>
HWY_INLINE hn::Vec<D> load_blocks(D d, const float* source, int64_t stride) {
  constexpr auto kBlocks = static_cast<int64_t>(hn::MaxLanes(D()) / 4);
  if constexpr (kBlocks == 1) {
    return hn::LoadU(d, source);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks(half, source + kBlocks / 2 * stride, stride),
                       load_blocks(half, source, stride));
  }
}

// Transposes one vector's worth of rows, four columns at a time. A last step that would not fit
// overlaps the one before it.
template <class D>
HWY_INLINE void transpose_strip(D d, const float* source, int64_t stride, int64_t columns,
                                float* target, int64_t target_stride) {
  const hn::Repartition<uint64_t, D> pairs;
  for (int64_t next = 0; next < columns; next += 4) {
    const int64_t column = HWY_MIN(next, columns - 4);
    const auto r0 = load_blocks(d, source + column, 4 * stride);
    const auto r1 = load_blocks(d, source + column + stride, 4 * stride);
    const auto r2 = load_blocks(d, source + column + 2 * stride, 4 * stride);
    const auto r3 = load_blocks(d, source + column + 3 * stride, 4 * stride);
    const auto low01 = hn::BitCast(pairs, hn::InterleaveLower(d, r0, r1));
    const auto low23 = hn::BitCast(pairs, hn::InterleaveLower(d, r2, r3));
    const auto high01 = hn::BitCast(pairs, hn::InterleaveUpper(d, r0, r1));
    const auto high23 = hn::BitCast(pairs, hn::InterleaveUpper(d, r2, r3));
    float* out = target + column * target_stride;
    hn::StoreU(hn::BitCast(d, hn::InterleaveLower(pairs, low01, low23)), d, out);
    hn::StoreU(hn::BitCast(d, hn::InterleaveUpper(pairs, low01, low23)), d, out + target_stride);
    hn::StoreU(hn::BitCast(d, hn::InterleaveLower(pairs, high01, high23)), d,
               out + 2 * target_stride);
    hn::StoreU(hn::BitCast(d, hn::InterleaveUpper(pairs, high01, high23)), d,
               out + 3 * target_stride);
  }
}

template <class D>
HWY_INLINE bool transpose_with(D d, const float* source, int64_t stride, int64_t rows,
                               int64_t columns, float* target, int64_t target_stride) {
  constexpr auto kStrip = static_cast<int64_t>(hn::MaxLanes(D()));
  if (rows < kStrip || columns < 4) return false;
  // Few enough columns at a time that the target's lines stay cached from strip to strip.
  constexpr int64_t kColumnBlock = 64;
  for (int64_t column = 0; column < columns;) {
    const int64_t width = columns - column < kColumnBlock + 4 ? columns - column : kColumnBlock;
    for (int64_t next = 0; next < rows; next += kStrip) {
      const int64_t row = HWY_MIN(next, rows - kStrip);
      transpose_strip(d, source + row * stride + column, stride, width,
                      target + column * target_stride + row, target_stride);
    }
    column += width;
  }
  return true;
}
#endif

void transpose(const float* source, int64_t stride, int64_t rows, int64_t columns, float* target,
               int64_t target_stride) {
#if HWY_TARGET != HWY_SCALAR
  if (transpose_with(kTag, source, stride, rows, columns, target, target_stride)) return;
  if (transpose_with(hn::FixedTag<float, 4>(), source, stride, rows, columns, target,
                     target_stride)) {
    return;
  }
#endif
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t c = 0; c < columns; ++c) target[c * target_stride + r] = source[r * stride + c];
  }
}

const ProductLoops& table() {
  static const ProductLoops kLoops{kLanes,
                                   kPanelWidth,
                                   multiply,
                                   copy_padded,
                                   transpose,
                                   Float16Step::kIsNative,
                                   RoundedStep::is_available()};
  return kLoops;
}

}  // namespace
}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdock::cpu {
HWY_EXPORT(table);
const ProductLoops& product_loops() { return HWY_DYNAMIC_DISPATCH(table)(); }
}  // namespace opdock::cpu
#endif
