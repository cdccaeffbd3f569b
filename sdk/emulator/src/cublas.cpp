#include "matrices.hpp"

struct cublasContext {
  cudaStream_t stream = nullptr;
  cublasMath_t mode = CUBLAS_DEFAULT_MATH;
};

using namespace opdock::emulator;

const char* cublasGetStatusString(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS: return "success";
    case CUBLAS_STATUS_INVALID_VALUE: return "a parameter is invalid";
    case CUBLAS_STATUS_NOT_SUPPORTED: return "not supported";
    default: return "the work failed, or its memory is not the device's";
  }
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t /*handle*/, void* workspace, size_t size) {
  const bool is_fit =
      reinterpret_cast<uintptr_t>(workspace) % 256 == 0 && is_device_memory(workspace, size);
  return is_fit ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  handle->mode = mode;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int m, int n, int k, const void* alpha,
                            const void* a, cudaDataType a_type, int lda, const void* b,
                            cudaDataType b_type, int ldb, const void* beta, void* c,
                            cudaDataType c_type, int ldc, cublasComputeType_t compute_type,
                            cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, a, a_type, lda, 0, b,
                                    b_type, ldb, 0, beta, c, c_type, ldc, 0, 1, compute_type,
                                    algorithm);
}

cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n, int k,
    const void* alpha, const void* a, cudaDataType a_type, int lda, long long a_stride,
    const void* b, cudaDataType b_type, int ldb, long long b_stride, const void* beta, void* c,
    cudaDataType c_type, int ldc, long long c_stride, int count, cublasComputeType_t compute_type,
    cublasGemmAlgo_t /*algorithm*/) {
  const Lines a_rows{m, k, transa == CUBLAS_OP_T};
  const Lines b_columns{n, k, transb == CUBLAS_OP_N};
  const Lines c_columns{n, m, true};
  if (std::min({m, n, k, count}) < 0 || !a_rows.fit(lda) || !b_columns.fit(ldb) ||
      !c_columns.fit(ldc) || alpha == nullptr || beta == nullptr) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  if (a_type != b_type || (c_type != a_type && c_type != CUDA_R_32F))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  // Stricter than cuBLAS, where the first leaves the result undefined, and the second may add up
  // parts of a product in a short float.
  if (count > 1 && c_stride == 0) return CUBLAS_STATUS_INVALID_VALUE;
  if (c_type != CUDA_R_32F && handle->mode == CUBLAS_DEFAULT_MATH)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  if (m == 0 || n == 0 || count == 0) return CUBLAS_STATUS_SUCCESS;
  const StridedArray left = a_rows.in(a, a_type, lda, count, a_stride);
  const StridedArray right = b_columns.in(b, b_type, ldb, count, b_stride);
  const StridedArray result = c_columns.in(c, c_type, ldc, count, c_stride);
  const auto work = [=, blend = Blend::of(alpha, beta)] {
    result.write(multiply(left, right, compute_type), blend);
  };
  const cudaError_t error = k == 0 ? enqueue_on(handle->stream, {result}, work)
                                   : enqueue_on(handle->stream, {left, right, result}, work);
  return error == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
