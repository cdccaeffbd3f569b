#include "simd/thin_product.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/thin_product.cpp"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kDotColumns = 4;

// Lines of B that are as short as attention's heads are too short for the hardware's prefetcher.
HWY_INLINE void fetch_ahead(const ThinProduct& p, int64_t line, int64_t count, int64_t length) {
  constexpr int64_t kLongest = 256;
  constexpr int64_t kLinesAhead = 16;
  if (length > kLongest) return;
  for (int64_t i = line + kLinesAhead; i < line + kLinesAhead + count; ++i)
    prefetch_row(p.b + i * p.b_stride, length * 4);
}

// The dot products of some rows with kDotColumns columns. Past the last, that one is read again.
template <int64_t Rows>
HWY_INLINE void add_dots(const ThinProduct& p, int64_t row, int64_t column) {
  const float* a = p.a + row * p.a_row_stride;
  const float* b[kDotColumns];
  V sums[kDotColumns][Rows];
#pragma GCC unroll 4
  for (int64_t i = 0; i < kDotColumns; ++i) {
    b[i] = p.b + HWY_MIN(column + i, p.columns - 1) * p.b_stride;
#pragma GCC unroll 4
    for (int64_t r = 0; r < Rows; ++r) sums[i][r] = zeros();
  }
  const auto step = [&](int64_t k, auto lanes) __attribute__((always_inline)) HWY_ATTR {
    V left[Rows];
#pragma GCC unroll 4
    for (int64_t r = 0; r < Rows; ++r) left[r] = lanes.read(a + r * p.a_row_stride + k);
#pragma GCC unroll 4
    for (int64_t i = 0; i < kDotColumns; ++i) {
      const V right = lanes.read(b[i] + k);
#pragma GCC unroll 4
      for (int64_t r = 0; r < Rows; ++r) sums[i][r] = hn::MulAdd(left[r], right, sums[i][r]);
    }
  };
  for_each_vector(p.depth, step);
#pragma GCC unroll 4
  for (int64_t i = 0; i < kDotColumns; ++i) {
    if (column + i >= p.columns) break;
#pragma GCC unroll 4
    for (int64_t r = 0; r < Rows; ++r)
      p.c[(row + r) * p.c_row_stride + (column + i) * p.c_column_stride] += total(sums[i][r]);
  }
}

void by_columns(const ThinProduct& shared) {
  const ThinProduct p = shared;
  for (int64_t column = 0; column < p.columns; column += kDotColumns) {
    fetch_ahead(p, column, kDotColumns, p.depth);
    int64_t row = 0;
    for (; p.rows - row == 3 || p.rows - row > 4; row += 3) add_dots<3>(p, row, column);
    for (; p.rows - row >= 2; row += 2) add_dots<2>(p, row, column);
    if (row < p.rows) add_dots<1>(p, row, column);
  }
}

// Sweeps along `Depth` rows of B at once.
template <int64_t Depth>
HWY_INLINE void add_rows(const ThinProduct& p, int64_t k) {
  constexpr int64_t kRowsAtOnce = 8;
  fetch_ahead(p, k, Depth, p.columns);
  for (int64_t first = 0; first < p.rows; first += kRowsAtOnce) {
    const int64_t rows = HWY_MIN(kRowsAtOnce, p.rows - first);
    float left[kRowsAtOnce][Depth];
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t i = 0; i < Depth; ++i)
        left[r][i] = p.a[(first + r) * p.a_row_stride + (k + i) * p.a_depth_stride];
    }
    const auto step = [&](int64_t column, auto lanes) __attribute__((always_inline)) HWY_ATTR {
      V right[Depth];
#pragma GCC unroll 8
      for (int64_t i = 0; i < Depth; ++i)
        right[i] = lanes.read(p.b + (k + i) * p.b_stride + column);
      for (int64_t r = 0; r < rows; ++r) {
        V sum = splat(left[r][0]) * right[0];
#pragma GCC unroll 8
        for (int64_t i = 1; i < Depth; ++i) sum = hn::MulAdd(splat(left[r][i]), right[i], sum);
        float* c = p.c + (first + r) * p.c_row_stride + column;
        lanes.write(lanes.read(c) + sum, c);
      }
    };
    for_each_vector(p.columns, step);
  }
}

void by_rows(const ThinProduct& shared) {
  const ThinProduct p = shared;
  int64_t k = 0;
  for (; k + 8 <= p.depth; k += 8) add_rows<8>(p, k);
  for (; k + 3 <= p.depth; k += 3) add_rows<3>(p, k);
  for (; k < p.depth; ++k) add_rows<1>(p, k);
}

const ThinProductLoops& table() {
  static constexpr ThinProductLoops kLoops{by_columns, by_rows};
  return kLoops;
}

}  // namespace
}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdock::cpu {
HWY_EXPORT(table);
const ThinProductLoops& thin_product_loops() { return HWY_DYNAMIC_DISPATCH(table)(); }
}  // namespace opdock::cpu
#endif
