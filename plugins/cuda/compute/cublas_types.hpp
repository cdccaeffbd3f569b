// Matrices in the terms of cuBLAS and cuBLASLt.
#pragma once

#include "compute/gemm.hpp"
#include "device_libraries.hpp"

namespace opdock::cuda {

inline cudaDataType type_of(const Matrices& m) {
  if (m.dtype == DType::float32) return CUDA_R_32F;
  return m.dtype == DType::float16 ? CUDA_R_16F : CUDA_R_16BF;
}

inline cublasOperation_t operation_on(const Matrices& m) {
  return m.shape.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

// Short floats use the tensor cores anyway, and float32 only if its factors may be rounded.
inline cublasComputeType_t compute_type(DType factors, opd_precision precision) {
  if (factors != DType::float32) return CUBLAS_COMPUTE_32F;
  if (precision == OPD_PRECISION_TF32) return CUBLAS_COMPUTE_32F_FAST_TF32;
  return precision == OPD_PRECISION_BFLOAT16 ? CUBLAS_COMPUTE_32F_FAST_16BF : CUBLAS_COMPUTE_32F;
}

}  // namespace opdock::cuda
