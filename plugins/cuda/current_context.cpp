#include "current_context.hpp"

#include <cuda_runtime.h>
#include <dlfcn.h>

#include <bit>
#include <cstdint>

namespace opdock::cuda {

#ifdef OPDOCK_CUDA_EMULATED

// The emulator has no driver, and a device's number stands for its context.
void* current_context() noexcept {
  int index = 0;
  static_cast<void>(cudaGetDevice(&index));
  return std::bit_cast<void*>(intptr_t{index});
}

void set_current_context(void* context) noexcept {
  static_cast<void>(cudaSetDevice(static_cast<int>(std::bit_cast<intptr_t>(context))));
}

#else

namespace {

// The plugin does not link the driver, so that it loads on a machine without one.
template <class Argument>
auto driver_function(const char* name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  return reinterpret_cast<int (*)(Argument)>(driver == nullptr ? nullptr : dlsym(driver, name));
}

}  // namespace

void* current_context() noexcept {
  static const auto get = driver_function<void**>("cuCtxGetCurrent");
  void* context = nullptr;
  if (get != nullptr) get(&context);
  return context;
}

void set_current_context(void* context) noexcept {
  static const auto set = driver_function<void*>("cuCtxSetCurrent");
  if (set != nullptr) set(context);
}

#endif

}  // namespace opdock::cuda
