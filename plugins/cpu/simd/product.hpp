// The core of matrix products and convolutions.
#pragma once

#include "simd/fused_activation.hpp"

namespace opdock::cpu {

// What a word of a panel holds. In all but the first, that is two weights that follow each other in
// a column, and depths count such pairs.
enum class PanelFormat : int32_t {
  float32,
  bfloat16,  // the first in the low half; one more word must follow the panels
  float16,   // each vector has the first of all its pairs, and then the second
  rounded    // as bfloat16, and A holds such pairs too
};

// The words of A that meet one word of a panel.
constexpr int64_t left_words(PanelFormat format) {
  return format == PanelFormat::bfloat16 || format == PanelFormat::float16 ? 2 : 1;
}

// C = A B, for one block that fits the caches.
//
// Element (r, k) of A is a[row_offsets[r] + depth_offsets[k]], so a convolution reads its image
// where it lies. Without those tables, A is row-major.
//
// B is packed in panels of `panel_width` columns, each holding `packed_depth` rows one after
// another. The last panel is as many whole vectors wide as it needs.
struct Product {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  const float* a = nullptr;
  int64_t a_stride = 0;
  const int64_t* row_offsets = nullptr;
  const int64_t* depth_offsets = nullptr;
  const float* panels = nullptr;
  int64_t packed_depth = 0;
  int64_t first_packed_row = 0;
  float* c = nullptr;
  int64_t c_stride = 0;
  bool accumulate = false;         // add to C
  const float* bias = nullptr;     // or else start every row from this
  const float* addend = nullptr;   // and add this, which is laid out like C and may be C
  const float* factors = nullptr;  // for each column: multiply A B by this first. It needs a bias
  Activation activation;
  const float* upcoming = nullptr;  // what the next product will read, to be fetched meanwhile
  int64_t upcoming_size = 0;
  PanelFormat format = PanelFormat::float32;  // with the tables, its left_words must be 1
};

struct ProductLoops {
  int64_t lanes;
  int64_t panel_width;
  void (*multiply)(const Product& product);
  // Copies a matrix to rows that are `target_stride` apart. The first fills them up with zeros.
  void (*copy_padded)(const float* source, int64_t stride, int64_t rows, int64_t columns,
                      float* target, int64_t target_stride);
  void (*transpose)(const float* source, int64_t stride, int64_t rows, int64_t columns,
                    float* target, int64_t target_stride);
  // Whether the processor makes these formats worth having.
  bool has_float16;
  bool has_rounded;
};

const ProductLoops& product_loops();

}  // namespace opdock::cpu
