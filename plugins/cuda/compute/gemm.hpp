// Matrix products through cuBLAS. Sums are float32, and the precision says how factors may be
// rounded.
#pragma once

#include "opdock/cuda/memory.hpp"
#include "opdock/standard/products.hpp"

namespace opdock::cuda {

// Borrowed matrices in device memory, in a grid of up to two batch axes. Distances are elements.
struct Matrices {
  const void* data;
  DType dtype;
  MatrixShape shape;
  int64_t stride = shape.stride();
  int64_t steps[2] = {};  // along each batch axis

  static Matrices in(const Tensor& tensor, const MatrixShape& shape) {
    return {address_of(tensor), tensor.dtype(), shape};
  }
  Matrices transposed() const {
    return {data, dtype, shape.transposed(), stride, {steps[0], steps[1]}};
  }
  Matrices moved(int64_t elements) const {
    Matrices other = *this;
    if (data != nullptr)
      other.data = static_cast<const std::byte*>(data) + elements * size_of(dtype);
    return other;
  }
};

// c = a b, or c += a b. `c` has the dtype of the factors, or float32.
struct Gemm {
  Matrices a;
  Matrices b;
  Matrices c;
  int64_t counts[2] = {1, 1};  // along each batch axis
  bool adds = false;
};

// The inner size is not 0: the caller clears the result then.
void gemm(const RunContext& c, opd_precision precision, Gemm product);

// For a tensor that is one matrix, and any inner size.
void multiply(const RunContext& c, opd_precision precision, const Matrices& a, const Matrices& b,
              const MutableTensor& y);

}  // namespace opdock::cuda
