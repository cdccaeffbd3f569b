// Keeps allocations apart from the launch of kernels that wait for each other on several GPUs.
// cudaMalloc and cudaFree wait for the GPU's peers too, and meanwhile hold up every launch.
#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace opdock::cuda {

// The process has one, which is the device's resource of this name.
inline constexpr const char* kAllocationGate = "allocation_gate";

// A lock that any thread may release. It polls, as waking a waiter does not work across plugins.
class AllocationGate {
 public:
  void lock() {
    while (!try_lock()) std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
  bool try_lock() { return !is_shut_.exchange(true); }
  void unlock() { is_shut_ = false; }

 private:
  std::atomic<bool> is_shut_ = false;
};

}  // namespace opdock::cuda
