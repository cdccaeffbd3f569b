// The operators that the plugin's rewrites make.
#pragma once

#include "opdock/cuda/registry.hpp"

#ifdef OPDOCK_CUDA_EMULATED
#define OPDOCK_CUDA_DOMAIN "emulated_cuda::"
#else
#define OPDOCK_CUDA_DOMAIN "cuda::"
#endif

namespace opdock::cuda {

inline constexpr const char* kFusedProduct = OPDOCK_CUDA_DOMAIN "FusedProduct";
inline constexpr const char* kFusedConv = OPDOCK_CUDA_DOMAIN "FusedConv";
inline constexpr const char* kManyBags = OPDOCK_CUDA_DOMAIN "ManyBags";

// A rewrite leaves alone the nodes of other devices, and those that name an engine.
inline bool is_own_node(const Node& node) {
  return node.device() == kDeviceName && *node.abi()->engine == '\0';
}

}  // namespace opdock::cuda
