// Products, for the stand-ins of cuBLAS and cuBLASLt.
#pragma once

#include <cublas_v2.h>

#include <algorithm>

#include "strided_array.hpp"

namespace opdock::emulator {

inline DType dtype_of(cudaDataType type) {
  if (type == CUDA_R_32F) return DType::float32;
  return type == CUDA_R_16F ? DType::float16 : DType::bfloat16;
}

// Column-major matrices in a batch, to be read as [matrix, line, position in the line].
struct Lines {
  int count;
  int length;
  bool are_columns;

  bool fit(int leading) const { return leading >= std::max(are_columns ? length : count, 1); }
  StridedArray in(const void* data, cudaDataType type, int leading, int matrices,
                  long long stride) const {
    return {data,
            dtype_of(type),
            {1, 1, matrices, count, length},
            {0, 0, stride, are_columns ? leading : 1, are_columns ? 1 : leading}};
  }
};

// The columns of C, from the rows of op(A) and the columns of op(B).
inline std::vector<double> multiply(const StridedArray& a, const StridedArray& b,
                                    cublasComputeType_t computing) {
  const int bits =
      computing == CUBLAS_COMPUTE_32F ? 23 : (computing == CUBLAS_COMPUTE_32F_FAST_TF32 ? 10 : 7);
  const std::vector<double> rows = truncated(a.read(), bits);
  const std::vector<double> columns = truncated(b.read(), bits);
  const int64_t m = a.sizes[3];
  const int64_t n = b.sizes[3];
  const int64_t k = a.sizes[4];
  std::vector<double> c(a.sizes[2] * n * m);
  for (int64_t i = 0; i < std::ssize(c); ++i) {
    const double* row = rows.data() + (i / (n * m) * m + i % m) * k;
    const double* column = columns.data() + i / m * k;
    double sum = 0;
    for (int64_t l = 0; l < k; ++l) sum += row[l] * column[l];
    c[i] = sum;
  }
  return c;
}

}  // namespace opdock::emulator
