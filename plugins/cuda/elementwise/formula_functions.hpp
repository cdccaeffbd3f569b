// The formulas of opdock/standard/formulas, for one float in device code.
#pragma once

#include <cuda_runtime.h>

#include "opdock/standard/formula.hpp"

namespace opdock::cuda::maps {

using Real = float;

__device__ inline Real select(bool holds, Real a, Real b) { return holds ? a : b; }
__device__ inline Real abs(Real x) { return fabsf(x); }
#define OPDOCK_FORWARD(name) \
  __device__ inline Real name(Real x) { return name##f(x); }
OPDOCK_C_FUNCTIONS(OPDOCK_FORWARD)
#undef OPDOCK_FORWARD
__device__ inline Real sigmoid(Real x) { return 1 / (1 + expf(-x)); }

inline constexpr float kHalfRoot = 1 / std::numbers::sqrt2_v<float>;
inline constexpr float kPeak = std::numbers::inv_sqrtpi_v<float> * kHalfRoot;
__device__ inline Real normal_cdf(Real x) { return 0.5F + 0.5F * erff(kHalfRoot * x); }
__device__ inline Real normal_density(Real x) { return kPeak * expf(-0.5F * x * x); }

#define OPDOCK_FORMULA static __device__
#include "opdock/standard/formulas/all.inc"
#undef OPDOCK_FORMULA

}  // namespace opdock::cuda::maps
