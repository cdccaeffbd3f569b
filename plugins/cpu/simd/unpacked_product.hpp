// Products that read both factors where they lie. They suit a right factor that is small or in the
// cache already, and they exist for every dtype.
#pragma once

#include <cstdint>

namespace opdock::cpu {

// C = A B. Element (r, k) of A is a[r * a_row_stride + k * a_depth_stride]. Integers wrap around.
template <class T>
struct UnpackedProduct {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  const T* a;
  int64_t a_row_stride;
  int64_t a_depth_stride;
  const T* b;
  int64_t b_stride;
  T* c;
  int64_t c_stride;
  bool accumulate = false;  // add to C
  const T* bias = nullptr;  // or else start each row from its element of this
  // Then `b_stride` is between B's columns, and A's depth stride is 1. It suits thin results.
  bool is_b_transposed = false;
};

struct UnpackedProductLoops {
  void (*of_floats)(const UnpackedProduct<float>& product);
  void (*of_doubles)(const UnpackedProduct<double>& product);
  void (*of_words)(const UnpackedProduct<uint32_t>& product);
  void (*of_long_words)(const UnpackedProduct<uint64_t>& product);
};

const UnpackedProductLoops& unpacked_product_loops();

}  // namespace opdock::cpu
