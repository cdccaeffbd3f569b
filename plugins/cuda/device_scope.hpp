// The calling thread's settings for a call that allocates, creates or destroys.
#pragma once

#include <cuda_runtime.h>

#include "current_context.hpp"

namespace opdock::cuda {

// Makes a device current, and allows such calls while a stream is being captured, here or elsewhere
// in the process. Both end with the scope. It cannot throw, as destructors use it.
class DeviceScope {
 public:
  explicit DeviceScope(int index) noexcept : status_(cudaSetDevice(index)) {
    if (status_ == cudaSuccess) status_ = cudaThreadExchangeStreamCaptureMode(&mode_);
  }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope() {
    if (status_ == cudaSuccess) discard(cudaThreadExchangeStreamCaptureMode(&mode_));
    set_current_context(previous_);
  }

  cudaError_t status() const { return status_; }

  // For clean-up, which has nobody to report to. An error that matters is sticky, and fails the
  // next call too.
  static void discard(cudaError_t status) noexcept {
    if (status != cudaSuccess) static_cast<void>(cudaGetLastError());
  }

 private:
  void* previous_ = current_context();
  cudaError_t status_;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace opdock::cuda
