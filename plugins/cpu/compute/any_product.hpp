// Matrix products in any dtype. All but float32 are plain loops.
#pragma once

#include "compute/gemm.hpp"
#include "compute/parallel.hpp"
#include "opdock/standard/elementwise.hpp"

namespace opdock::cpu {

// The result is row-major. Integers wrap around.
template <class T>
void multiply_any(const RunContext& c, GemmRoom& room, const MatrixOf<T>& a, const MatrixOf<T>& b,
                  T* result) {
  if constexpr (std::is_same_v<T, float>) {
    gemm(c, {a, b, result}, &room);
  } else {
    const int64_t step = b.is_transposed ? b.stride : 1;
    for_each_row(c, a.rows, a.columns * b.columns, [&](int64_t row) {
      T* sums = result + row * b.columns;
      std::fill_n(sums, b.columns, T{0});
      for (int64_t k = 0; k < a.columns; ++k) {
        const T left = *a.block(row, 1, k, 1).data;
        const T* right = b.block(k, 1, 0, 1).data;
        for (int64_t i = 0; i < b.columns; ++i)
          sums[i] =
              compute(Operation::add, sums[i], compute(Operation::multiply, left, right[i * step]));
      }
    });
  }
}

}  // namespace opdock::cpu
