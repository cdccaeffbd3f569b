// cuBLASLt is column-major, so it sees each matrix transposed, and computes c^T = b^T a^T. Its bias
// then has an element for each of our columns.
#include "compute/lt_product.hpp"

#include <bit>

#include "compute/cublas_types.hpp"

namespace opdock::cuda {
namespace {

constexpr uint64_t kMostLtWorkspace = uint64_t{32} << 20U;

uint32_t alignment_of(const void* address) {
  constexpr uintptr_t kEnough = 256;
  return uint32_t{1} << std::countr_zero(reinterpret_cast<uintptr_t>(address) | kEnough);
}

cublasLtEpilogue_t epilogue_for(bool has_bias, Activation activation) {
  if (activation == Activation::relu)
    return has_bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
  if (activation == Activation::fast_gelu)
    return has_bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
  return has_bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

}  // namespace

LtProduct::LtProduct(const Gemm& product, opd_precision precision, const void* bias,
                     Activation activation)
    : product_(product) {
  cublasLtMatmulDesc_t operation = nullptr;
  check(cublasLtMatmulDescCreate(&operation, compute_type(product.a.dtype, precision), CUDA_R_32F),
        "describe a product");
  operation_.reset(operation);
  const auto set = [&](cublasLtMatmulDescAttributes_t name, const auto& value) {
    check(cublasLtMatmulDescSetAttribute(operation, name, &value, sizeof value),
          "describe a product");
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, operation_on(product.b));
  set(CUBLASLT_MATMUL_DESC_TRANSB, operation_on(product.a));
  set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_for(bias != nullptr, activation));
  if (bias != nullptr) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);

  int index = 0;
  for (const Matrices& m : {product.b, product.a, product.c}) {
    const MatrixShape stored = m.shape.transposed(m.shape.is_transposed);
    cublasLtMatrixLayout_t layout = nullptr;
    check(cublasLtMatrixLayoutCreate(&layout, type_of(m), stored.columns, stored.rows, m.stride),
          "describe a matrix");
    layouts_[index++].reset(layout);
  }

  cublasLtMatmulPreference_t preference = nullptr;
  check(cublasLtMatmulPreferenceCreate(&preference), "describe a search");
  preference_.reset(preference);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, const auto& value) {
    check(cublasLtMatmulPreferenceSetAttribute(preference, name, &value, sizeof value),
          "describe a search");
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostLtWorkspace);
  // The other schemes add partial sums in the result's dtype.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
         uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(product.b.data));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(product.a.data));
  // The bias has no setting of its own, and is read as the result is written.
  const uint32_t of_result = std::min(alignment_of(product.c.data), alignment_of(bias));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, of_result);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, of_result);
}

bool LtProduct::run(const RunContext& c) const {
  // cuBLAS's handle holds one of cuBLASLt's, and its manual allows this cast.
  auto* handle = static_cast<cublasLtHandle_t>(c.resource("cublas"));
  cublasLtMatmulHeuristicResult_t best{};
  int count = 0;
  const cublasStatus_t status =
      cublasLtMatmulAlgoGetHeuristic(handle, operation(), layout(0), layout(1), layout(2),
                                     layout(2), preference(), 1, &best, &count);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
  check(status, "choose a kernel");
  if (count == 0) return false;
  const float alpha = 1;
  const float beta = 0;
  void* result = const_cast<void*>(product_.c.data);
  check(cublasLtMatmul(handle, operation(), &alpha, product_.b.data, layout(0), product_.a.data,
                       layout(1), &beta, result, layout(2), result, layout(2), &best.algo,
                       scratch<std::byte>(c, static_cast<int64_t>(best.workspaceSize)),
                       best.workspaceSize, stream_of(c)),
        "multiply matrices");
  return true;
}

}  // namespace opdock::cuda
