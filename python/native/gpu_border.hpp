// Keeps the order between opdock's streams on a GPU and those of other libraries.
#pragma once

#include <atomic>

#include "host/core/value.hpp"
#include "host/devices/stream.hpp"

namespace opdock::python {

// A run waits for the GPU before it returns, so only the other direction needs care. Thread-safe.
class GpuBorder {
 public:
  explicit GpuBorder(host::Device& device) : stream_(device), event_(device) {}

  // The cudaStream_t that a tensor's owner is to order its pending work before.
  uintptr_t expect_work();
  // Keeps memory from reuse until the work now queued on these streams, which may read it, is done.
  void retire(host::Value&& value, std::span<const uintptr_t> streams);
  // Before a run: waits for all that.
  void settle();

 private:
  std::mutex mutex_;
  host::Stream stream_;
  host::Event event_;
  std::vector<host::Value> retired_;
  std::atomic<bool> has_guests_ = false;
};

}  // namespace opdock::python
