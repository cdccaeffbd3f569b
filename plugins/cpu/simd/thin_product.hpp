// Products with so few rows that packing the right factor would cost more than multiplying by it.
// They read it once, where it lies.
#pragma once

#include <cstdint>

namespace opdock::cpu {

// C += A B. Element (r, k) of A is a[r * a_row_stride + k * a_depth_stride].
struct ThinProduct {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  const float* a;
  int64_t a_row_stride;
  int64_t a_depth_stride;
  const float* b;
  int64_t b_stride;
  float* c;
  int64_t c_row_stride;
  int64_t c_column_stride;
};

struct ThinProductLoops {
  // B has its columns `b_stride` apart, and A's depth stride is 1.
  void (*by_columns)(const ThinProduct& product);
  // B has its rows `b_stride` apart, and C's column stride is 1.
  void (*by_rows)(const ThinProduct& product);
};

const ThinProductLoops& thin_product_loops();

}  // namespace opdock::cpu
