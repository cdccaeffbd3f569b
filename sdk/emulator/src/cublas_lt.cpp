#include <cublasLt.h>

#include <cmath>
#include <cstring>
#include <map>
#include <numbers>

#include "matrices.hpp"

namespace opdock::emulator {

struct LtAttributes {
  std::map<int, uint64_t> values;

  cublasStatus_t set(int name, const void* value, size_t size) {
    if (size > sizeof(uint64_t)) return CUBLAS_STATUS_INVALID_VALUE;
    std::memcpy(&(values[name] = 0), value, size);
    return CUBLAS_STATUS_SUCCESS;
  }
  uint64_t get(int name, uint64_t otherwise = 0) const {
    return values.contains(name) ? values.at(name) : otherwise;
  }
};

}  // namespace opdock::emulator

struct cublasLtMatmulDescOpaque_t : opdock::emulator::LtAttributes {
  cublasComputeType_t compute_type;
};
struct cublasLtMatmulPreferenceOpaque_t : opdock::emulator::LtAttributes {};
struct cublasLtMatrixLayoutOpaque_t {
  cudaDataType type;
  int rows;
  int columns;
  int leading;

  opdock::emulator::StridedArray lines(const void* data, bool are_columns) const {
    return opdock::emulator::Lines{are_columns ? columns : rows, are_columns ? rows : columns,
                                   are_columns}
        .in(data, type, leading, 1, 0);
  }
};

namespace {

using namespace opdock::emulator;

constexpr size_t kLtWorkspace = 256;

// A NaN does not come through ReLU, as cuBLASLt does not promise that.
double activated(uint64_t epilogue, double x) {
  if ((epilogue & CUBLASLT_EPILOGUE_RELU) != 0) return x > 0 ? x : 0;
  if ((epilogue & CUBLASLT_EPILOGUE_GELU) == 0) return x;
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

template <class T>
cublasStatus_t destroyed(T* object) {
  delete object;
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation,
                                        cublasComputeType_t compute_type,
                                        cudaDataType /*scale_type*/) {
  *operation = new cublasLtMatmulDescOpaque_t{{}, compute_type};
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  if (leading < static_cast<int64_t>(rows)) return CUBLAS_STATUS_INVALID_VALUE;
  *layout = new cublasLtMatrixLayoutOpaque_t{type, static_cast<int>(rows),
                                             static_cast<int>(columns), static_cast<int>(leading)};
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  *preference = new cublasLtMatmulPreferenceOpaque_t;
  return CUBLAS_STATUS_SUCCESS;
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return destroyed(operation);
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroyed(layout);
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroyed(preference);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t size) {
  return operation->set(name, value, size);
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t size) {
  return preference->set(name, value, size);
}

// Like cuBLASLt, it counts on 256 bytes of alignment unless it is told of less.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t /*operation*/, cublasLtMatrixLayout_t /*a*/,
    cublasLtMatrixLayout_t /*b*/, cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t d,
    cublasLtMatmulPreference_t preference, int /*wanted*/, cublasLtMatmulHeuristicResult_t* results,
    int* given) {
  if (d->rows == 1) return CUBLAS_STATUS_NOT_SUPPORTED;
  const auto alignment = [&](int name) { return preference->get(name, 256); };
  *results = {{{alignment(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
                alignment(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES),
                alignment(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES)}},
              kLtWorkspace};
  *given = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* /*c*/, cublasLtMatrixLayout_t /*c_layout*/, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_size, cudaStream_t stream) {
  const StridedArray left =
      a_layout->lines(a, operation->get(CUBLASLT_MATMUL_DESC_TRANSA) == CUBLAS_OP_T);
  const StridedArray right =
      b_layout->lines(b, operation->get(CUBLASLT_MATMUL_DESC_TRANSB) == CUBLAS_OP_N);
  const StridedArray result = d_layout->lines(d, true);
  const uint64_t epilogue = operation->get(CUBLASLT_MATMUL_DESC_EPILOGUE);
  const bool has_bias = (epilogue & CUBLASLT_EPILOGUE_BIAS) != 0;
  StridedArray bias = result.at(
      has_bias ? std::bit_cast<const void*>(operation->get(CUBLASLT_MATMUL_DESC_BIAS_POINTER)) : d);
  bias.strides[3] = 0;
  const auto is_aligned = [&](const void* address, int matrix) {
    return reinterpret_cast<uintptr_t>(address) % algorithm->alignments[matrix] == 0;
  };
  const Blend blend = Blend::of(alpha, beta);
  if (left.sizes[3] != result.sizes[4] || right.sizes[3] != result.sizes[3] ||
      left.sizes[4] != right.sizes[4] || blend.alpha != 1 || blend.beta != 0 || !is_aligned(a, 0) ||
      !is_aligned(b, 1) || !is_aligned(d, 2) || workspace_size < kLtWorkspace ||
      !is_device_memory(workspace, workspace_size))
    return CUBLAS_STATUS_INVALID_VALUE;
  const cudaError_t error =
      enqueue_on(stream, {left, right, result, bias}, [=, computing = operation->compute_type] {
        std::vector<double> sums = multiply(left, right, computing);
        if (has_bias) std::ranges::transform(sums, bias.read(), sums.begin(), std::plus());
        for (double& sum : sums) sum = activated(epilogue, sum);
        result.write(sums);
      });
  return error == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
