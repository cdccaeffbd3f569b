// The devices of all OpenCL platforms, numbered in the order in which the loader lists them.
#pragma once

#include <deque>

#include "runtime/accelerator.hpp"

namespace opdock::opencl {

inline constexpr const char* kDeviceName = "opencl";

// A buffer's handle is a cl_mem, and a stream's is a Stream.
class OpenClDevice final : public Device {
 public:
  OpenClDevice();

  int count() const override { return static_cast<int>(accelerators_.size()); }
  const char* why_none() const override { return why_none_.c_str(); }
  Properties describe(int index) override { return accelerators_.at(index).properties(); }

  void* allocate(int index, opd_memory_kind kind, uint64_t size) override;
  void release(int index, opd_memory_kind kind, void* buffer) noexcept override;
  void copy(const opd_copy& copy, void* stream) override;

  void* create_stream(int index) override;
  void destroy_stream(void* stream) noexcept override;
  void finish_stream(void* stream) override;
  void* create_event(int index) override;
  void destroy_event(void* event) noexcept override;
  void record_event(void* event, void* stream) override;
  void wait_event(void* event, void* stream) override;

  // "cl_command_queue", "cl_context" and "cl_device_id".
  void* resource(void* stream, std::string_view name) override;

 private:
  void add_devices_of(cl_platform_id platform);
  cl_command_queue allocation_queue(int index);
  void commit(int index, cl_mem buffer);
  void* map_pinned(int index, Owned<cl_mem> buffer, uint64_t size);

  std::deque<Accelerator> accelerators_;
  std::string why_none_;
  std::mutex allocation_mutex_;
  std::map<int, Owned<cl_command_queue>> allocation_queues_;  // by device
  std::map<void*, Owned<cl_mem>> pinned_;                     // by where they are mapped
  std::mutex events_mutex_;
};

}  // namespace opdock::opencl
