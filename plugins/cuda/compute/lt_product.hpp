// A product with its bias and its activation, in one kernel of cuBLASLt's.
#pragma once

#include <cublasLt.h>

#include <memory>

#include "compute/epilogue.hpp"
#include "compute/gemm.hpp"

namespace opdock::cuda {

// The description, which needs no device.
class LtProduct {
 public:
  // A single product whose result is not transposed. The activation is not the exact GELU.
  LtProduct(const Gemm& product, opd_precision precision, const void* bias, Activation activation);

  // False if cuBLASLt has no kernel for it.
  bool run(const RunContext& c) const;

  cublasLtMatmulDesc_t operation() const { return operation_.get(); }
  cublasLtMatmulPreference_t preference() const { return preference_.get(); }
  // cuBLASLt's A, B and D.
  cublasLtMatrixLayout_t layout(int matrix) const { return layouts_[matrix].get(); }

 private:
  template <class Handle, cublasStatus_t (*Destroy)(Handle)>
  struct Destroyer {
    void operator()(Handle handle) const { Destroy(handle); }
  };
  template <class Handle, cublasStatus_t (*Destroy)(Handle)>
  using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Handle, Destroy>>;

  Gemm product_;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
  Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference_;
  Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy> layouts_[3];
};

}  // namespace opdock::cuda
