// Matrix products.
#pragma once

#include <algorithm>

#include "opdock/kernel.hpp"
#include "simd/product.hpp"
#include "simd/unpacked_product.hpp"

namespace opdock::cpu {

// A borrowed matrix. If transposed, `stride` is the distance between its columns.
template <class T>
struct MatrixOf {
  const T* data;
  int64_t rows;
  int64_t columns;
  int64_t stride;
  bool is_transposed = false;

  static MatrixOf row_major(const T* data, int64_t rows, int64_t columns) {
    return {data, rows, columns, columns};
  }
  MatrixOf transposed(bool really = true) const {
    return really ? MatrixOf{data, columns, rows, stride, !is_transposed} : *this;
  }
  MatrixOf block(int64_t row, int64_t row_count, int64_t column, int64_t column_count) const {
    const int64_t offset = is_transposed ? column * stride + row : row * stride + column;
    return {data + offset, row_count, column_count, stride, is_transposed};
  }

  int64_t row_step() const { return is_transposed ? 1 : stride; }
  int64_t column_step() const { return is_transposed ? stride : 1; }
  // To rows that are `target_stride` apart.
  void copy_to(T* target, int64_t target_stride) const {
    for (int64_t r = 0; r < rows; ++r, target += target_stride) {
      const T* row = data + r * row_step();
      if (!is_transposed) std::copy_n(row, columns, target);
      for (int64_t i = 0; is_transposed && i < columns; ++i) target[i] = row[i * stride];
    }
  }
};

// B may be transposed only if the rows of A are contiguous.
template <class T>
UnpackedProduct<T> unpacked_product(const MatrixOf<T>& a, const MatrixOf<T>& b, T* c,
                                    int64_t c_stride, bool accumulate = false) {
  return {a.rows,   b.columns, a.columns, a.data,     a.row_step(), a.column_step(), b.data,
          b.stride, c,         c_stride,  accumulate, nullptr,      b.is_transposed};
}

using Matrix = MatrixOf<float>;

// The right factor in panels; see Product.
int64_t packed_size(int64_t rows, int64_t columns);
void pack(const Matrix& b, float* panels);
// Packs `b`, a view of a constant input, once for all plans.
const float* pack_constant(const KernelSetup& setup, int input, const Matrix& b);

// Runs a product of any size on this thread, in blocks that fit the caches.
void multiply_in_blocks(const Product& whole);

struct Gemm {
  Matrix a;
  Matrix b;
  float* c;                         // row-major
  const float* bias = nullptr;      // for each column, or else for each row
  const float* packed_b = nullptr;  // if it has been packed ahead
  bool has_bias_by_row = false;
  bool may_round = false;  // its factors to bfloat16
};

// Scratch memory lasts until the kernel returns, so the products of a loop share this.
class GemmRoom {
 public:
  static constexpr int64_t kFloats = 116224;  // for each thread

  float* take(const RunContext& c) {
    return memory_ != nullptr ? memory_ : memory_ = c.scratch<float>(kFloats * c.thread_count());
  }

 private:
  float* memory_ = nullptr;
};

void gemm(const RunContext& c, const Gemm& product, GemmRoom* shared = nullptr);

// `count` products of one shape. `locate` gives the operands of each.
struct GemmBatch {
  int64_t count;
  Gemm (*locate)(const void* user, int64_t index);
  const void* user;
};

void gemm(const RunContext& c, const GemmBatch& batch, GemmRoom* shared = nullptr);

}  // namespace opdock::cpu
