// Keeps allocations apart from the launch of kernels that wait for each other on several GPUs.
// cudaMalloc and cudaFree wait for the GPU's peers too, and meanwhile hold up every launch.
#pragma once

#include <semaphore.h>

namespace opdock::cuda {

// The process has one, which is the device's resource of this name.
inline constexpr const char* kAllocationGate = "allocation_gate";

// A lock that any thread may release.
class AllocationGate {
 public:
  AllocationGate() { sem_init(&semaphore_, 0, 1); }
  AllocationGate(const AllocationGate&) = delete;
  AllocationGate& operator=(const AllocationGate&) = delete;
  ~AllocationGate() { sem_destroy(&semaphore_); }

  void lock() {
    while (sem_wait(&semaphore_) != 0) continue;  // a signal has interrupted it
  }
  bool try_lock() { return sem_trywait(&semaphore_) == 0; }
  void unlock() { sem_post(&semaphore_); }

 private:
  sem_t semaphore_{};
};

}  // namespace opdock::cuda
