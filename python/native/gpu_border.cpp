#include "python/native/gpu_border.hpp"

namespace opdock::python {

uintptr_t GpuBorder::expect_work() {
  const host::Device& device = *stream_.device();
  void* handle = nullptr;
  const std::lock_guard lock(mutex_);
  device.call(device.kind().abi.resource, stream_.handle(), "cuda_stream", &handle);
  has_guests_ = true;
  return reinterpret_cast<uintptr_t>(handle);
}

void GpuBorder::retire(host::Value&& value, std::span<const uintptr_t> streams) {
  const host::Device& device = *stream_.device();
  const std::lock_guard lock(mutex_);
  retired_.push_back(std::move(value));
  has_guests_ = true;
  const host::KeepCurrent keep(device);
  device.make_current();
  for (const uintptr_t stream : streams) {
    event_.record_on(reinterpret_cast<void*>(stream));  // NOLINT(performance-no-int-to-ptr)
    stream_.wait(event_);
  }
}

void GpuBorder::settle() {
  if (!has_guests_) return;
  const std::lock_guard lock(mutex_);
  stream_.finish();
  retired_.clear();
}

}  // namespace opdock::python
