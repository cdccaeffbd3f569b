// Registering kernels, on the real device or on the emulated one as the build decides.
#pragma once

#include "opdock/plugin.hpp"

namespace opdock::cuda {

#ifdef OPDOCK_CUDA_EMULATED
inline constexpr const char* kDeviceName = "emulated_cuda";
#else
inline constexpr const char* kDeviceName = "cuda";
#endif

inline constexpr DTypes kFloats = kFloat32 | kFloat16 | DType::bfloat16;
// For kernels whose inputs must all be of one of those.
inline constexpr DType kEachFloat[] = {DType::float32, DType::float16, DType::bfloat16};

// Registry::kernel, for this device.
template <class Kernel>
KernelEntry& add_kernel(Registry& registry, const char* type, const std::vector<DTypes>& dtypes) {
  return registry.kernel<Kernel>(type, dtypes).device(kDeviceName);
}
template <void (*Run)(const RunContext&)>
KernelEntry& add_kernel(Registry& registry, const char* type, const std::vector<DTypes>& dtypes) {
  return registry.kernel<Run>(type, dtypes).device(kDeviceName);
}

}  // namespace opdock::cuda
