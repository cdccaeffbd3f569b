#include "compute/gemm.hpp"

#include <climits>
#include <utility>

#include "compute/cublas_types.hpp"

namespace opdock::cuda {
namespace {

int checked_size(int64_t size) {
  require(size <= INT_MAX, "cuBLAS takes sizes up to ", INT_MAX, " along an axis, but got ", size);
  return static_cast<int>(size);
}

// cuBLAS is column-major, so it sees each matrix transposed, and computes c^T = b^T a^T.
void multiply_along(cublasHandle_t handle, opd_precision precision, const Gemm& g, int axis) {
  const cublasComputeType_t computing = compute_type(g.a.dtype, precision);
  const float alpha = 1;
  const float beta = g.adds ? 1 : 0;
  const int m = checked_size(g.c.shape.columns);
  const int n = checked_size(g.c.shape.rows);
  const int k = checked_size(g.a.shape.columns);
  const int lda = checked_size(g.a.stride);
  const int ldb = checked_size(g.b.stride);
  const int ldc = checked_size(g.c.stride);
  void* result = const_cast<void*>(g.c.data);
  check(g.counts[axis] == 1
            ? cublasGemmEx(handle, operation_on(g.b), operation_on(g.a), m, n, k, &alpha, g.b.data,
                           type_of(g.b), ldb, g.a.data, type_of(g.a), lda, &beta, result,
                           type_of(g.c), ldc, computing, CUBLAS_GEMM_DEFAULT)
            : cublasGemmStridedBatchedEx(
                  handle, operation_on(g.b), operation_on(g.a), m, n, k, &alpha, g.b.data,
                  type_of(g.b), ldb, g.b.steps[axis], g.a.data, type_of(g.a), lda, g.a.steps[axis],
                  &beta, result, type_of(g.c), ldc, g.c.steps[axis], checked_size(g.counts[axis]),
                  computing, CUBLAS_GEMM_DEFAULT),
        "multiply matrices");
}

}  // namespace

void gemm(const RunContext& c, opd_precision precision, Gemm product) {
  require(product.a.dtype == product.b.dtype, "cannot multiply ", product.a.dtype, " by ",
          product.b.dtype);
  if (product.c.shape.count() == 0) return;
  if (product.c.shape.is_transposed) {
    std::swap(product.a, product.b);
    for (Matrices* m : {&product.a, &product.b, &product.c}) *m = m->transposed();
  }
  // Other plugins share the handle, so the mode is set each time.
  auto* handle = static_cast<cublasHandle_t>(c.resource("cublas"));
  check(cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
        "set its mode");
  const auto continues = [&](const Matrices& m) {
    return m.steps[0] == product.counts[1] * m.steps[1];
  };
  if (continues(product.a) && continues(product.b) && continues(product.c))
    product.counts[1] *= std::exchange(product.counts[0], 1);
  // One call covers the longer batch axis.
  const int shorter = product.counts[0] <= product.counts[1] ? 0 : 1;
  for (int64_t i = 0; i < product.counts[shorter]; ++i) {
    Gemm part = product;
    for (Matrices* m : {&part.a, &part.b, &part.c}) *m = m->moved(i * m->steps[shorter]);
    multiply_along(handle, precision, part, 1 - shorter);
  }
}

void multiply(const RunContext& c, opd_precision precision, const Matrices& a, const Matrices& b,
              const MutableTensor& y) {
  if (a.shape.columns == 0) return clear_bytes(c, address_of(y), y.byte_size());
  gemm(c, precision, {a, b, Matrices::in(y, {a.shape.rows, b.shape.columns})});
}

}  // namespace opdock::cuda
