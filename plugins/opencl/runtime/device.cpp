#include "runtime/device.hpp"

#include <CL/cl_ext.h>

#include <vector>

#include "runtime/stream.hpp"

namespace opdock::opencl {
namespace {

constexpr int kNetDefNumber = 4;  // Caffe2's PROTO_OPENCL

// OpenCL's events happen once, so each recording replaces the last.
using Event = Owned<cl_event>;

Stream& stream_of(void* handle) { return *static_cast<Stream*>(handle); }

}  // namespace

OpenClDevice::OpenClDevice() : Device(kDeviceName, kNetDefNumber) {
  cl_uint count = 0;
  cl_int status = clGetPlatformIDs(0, nullptr, &count);
  if (status == CL_PLATFORM_NOT_FOUND_KHR || (status == CL_SUCCESS && count == 0)) {
    why_none_ = "there is no OpenCL platform: install a GPU's driver, or PoCL for the CPU";
    return;
  }
  std::vector<cl_platform_id> platforms(count);
  if (status == CL_SUCCESS) status = clGetPlatformIDs(count, platforms.data(), nullptr);
  if (status != CL_SUCCESS) {
    why_none_ = concat("listing the OpenCL platforms failed with ", status_name(status));
    return;
  }
  why_none_ = "no OpenCL platform has a device";
  for (cl_platform_id platform : platforms) {
    try {
      add_devices_of(platform);
    } catch (const Error& error) {  // one broken driver does not hide the others
      why_none_ = error.what();
    }
  }
}

void OpenClDevice::add_devices_of(cl_platform_id platform) {
  cl_uint count = 0;
  const cl_int status = clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count);
  if (status == CL_DEVICE_NOT_FOUND) return;
  check_status(status, "clGetDeviceIDs");
  std::vector<cl_device_id> ids(count);
  check_status(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, ids.data(), nullptr),
               "clGetDeviceIDs");
  for (cl_device_id id : ids) accelerators_.emplace_back(id);
}

void* OpenClDevice::allocate(int index, opd_memory_kind kind, uint64_t size) {
  const bool is_pinned = kind == OPD_MEMORY_PINNED;
  const cl_mem_flags flags = CL_MEM_READ_WRITE | (is_pinned ? CL_MEM_ALLOC_HOST_PTR : 0);
  Owned<cl_mem> buffer = create("clCreateBuffer", clCreateBuffer, accelerators_.at(index).context(),
                                flags, size, nullptr);
  if (is_pinned) return map_pinned(index, std::move(buffer), size);
  commit(index, buffer.get());
  return buffer.release();
}

cl_command_queue OpenClDevice::allocation_queue(int index) {
  Owned<cl_command_queue>& queue = allocation_queues_[index];
  if (queue == nullptr) queue = accelerators_[index].create_queue();
  return queue.get();
}

// Drivers allocate at a buffer's first use. By then the host could not free its cache and try
// again.
void OpenClDevice::commit(int index, cl_mem buffer) {
  const std::lock_guard lock(allocation_mutex_);
  constexpr cl_uchar kZero = 0;
  cl_event event = nullptr;
  cl_int status =
      clEnqueueFillBuffer(allocation_queue(index), buffer, &kZero, 1, 0, 1, 0, nullptr, &event);
  const Owned<cl_event> fill(event);
  if (status == CL_SUCCESS) status = clWaitForEvents(1, &event);
  if (status == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
    status = query<cl_int>(clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS);
  check_status(status == CL_OUT_OF_RESOURCES ? CL_MEM_OBJECT_ALLOCATION_FAILURE : status,
               "a buffer's first use");
}

// Drivers pin the host's side of a buffer while it is mapped.
void* OpenClDevice::map_pinned(int index, Owned<cl_mem> buffer, uint64_t size) {
  const std::lock_guard lock(allocation_mutex_);
  cl_int status = CL_SUCCESS;
  void* address =
      clEnqueueMapBuffer(allocation_queue(index), buffer.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE,
                         0, size, 0, nullptr, nullptr, &status);
  check_status(status, "clEnqueueMapBuffer");
  pinned_[address] = std::move(buffer);
  return address;
}

void OpenClDevice::release(int index, opd_memory_kind kind, void* buffer) noexcept {
  if (kind != OPD_MEMORY_PINNED) return Release()(static_cast<cl_mem>(buffer));
  const std::lock_guard lock(allocation_mutex_);
  cl_command_queue queue = allocation_queues_[index].get();
  clEnqueueUnmapMemObject(queue, pinned_[buffer].get(), buffer, 0, nullptr, nullptr);
  clFinish(queue);
  pinned_.erase(buffer);
}

void OpenClDevice::copy(const opd_copy& copy, void* stream) {
  cl_command_queue queue = stream_of(stream).queue();
  auto* source = static_cast<cl_mem>(const_cast<void*>(copy.source));
  auto* target = static_cast<cl_mem>(copy.target);
  cl_event event = nullptr;
  cl_int status = CL_SUCCESS;
  if (copy.source_index == OPD_CPU_MEMORY) {
    status = clEnqueueWriteBuffer(queue, target, CL_FALSE, copy.target_offset, copy.size,
                                  static_cast<const char*>(copy.source) + copy.source_offset, 0,
                                  nullptr, &event);
  } else if (copy.target_index == OPD_CPU_MEMORY) {
    status = clEnqueueReadBuffer(queue, source, CL_FALSE, copy.source_offset, copy.size,
                                 static_cast<char*>(copy.target) + copy.target_offset, 0, nullptr,
                                 &event);
  } else if (copy.source_index == copy.target_index) {
    status = clEnqueueCopyBuffer(queue, source, target, copy.source_offset, copy.target_offset,
                                 copy.size, 0, nullptr, &event);
  } else {
    decline("two OpenCL devices share no context");
  }
  check_status(status, "a copy");
  stream_of(stream).watch(event, "a copy");
}

void* OpenClDevice::create_stream(int index) { return new Stream(accelerators_.at(index)); }

void OpenClDevice::destroy_stream(void* stream) noexcept {
  clFinish(stream_of(stream).queue());
  delete &stream_of(stream);
}

void OpenClDevice::finish_stream(void* stream) { stream_of(stream).finish(); }

void* OpenClDevice::create_event(int /*index*/) { return new Event; }

void OpenClDevice::destroy_event(void* event) noexcept { delete static_cast<Event*>(event); }

void OpenClDevice::record_event(void* event, void* stream) {
  Event marker = stream_of(stream).mark();
  const std::lock_guard lock(events_mutex_);
  static_cast<Event*>(event)->swap(marker);
}

void OpenClDevice::wait_event(void* event, void* stream) {
  std::unique_lock lock(events_mutex_);
  cl_event last = static_cast<Event*>(event)->get();
  if (last == nullptr) return;
  check_status(clRetainEvent(last), "clRetainEvent");
  const Event kept(last);
  lock.unlock();
  stream_of(stream).wait_for(last);
}

void* OpenClDevice::resource(void* stream, std::string_view name) {
  if (name == "cl_command_queue") return stream_of(stream).queue();
  if (name == "cl_context") return stream_of(stream).accelerator().context();
  if (name == "cl_device_id") return stream_of(stream).accelerator().id();
  return Device::resource(stream, name);
}

}  // namespace opdock::opencl
