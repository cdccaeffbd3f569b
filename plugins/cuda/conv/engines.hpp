// The operators that cuDNN can run have two engines. A node that names none gets cuDNN if the
// plugin has it and it takes the node, and otherwise the plugin's own kernels.
#pragma once

#include "opdock/cuda/registry.hpp"

namespace opdock::cuda {

struct Engine {
  const char* name;
  int priority;  // as the default engine
};

inline constexpr Engine kNative{"NATIVE", 0};
inline constexpr Engine kCudnn{"CUDNN", 1};
inline constexpr Engine kCudnnOnRequest{"CUDNN", -1};

template <class Kernel>
void add_to_engine(Registry& r, const Engine& engine, const char* type,
                   const std::vector<DTypes>& dtypes, bool skips_unread_outputs = false) {
  for (const char* name : {engine.name, ""}) {
    KernelEntry& entry =
        add_kernel<Kernel>(r, type, dtypes).engine(name).priority(engine.priority).capturable();
    if (skips_unread_outputs) entry.skips_unread_outputs();
  }
}

}  // namespace opdock::cuda
