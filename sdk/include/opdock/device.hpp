// A kind of device in C++. abi/device.h states the contract of each method; here they throw.
#pragma once

#include <algorithm>
#include <cstring>
#include <string>

#include "opdock/abi/device.h"
#include "opdock/error.hpp"

namespace opdock {

// The message of a fault whose numbers are an index, its position, and the range that it left.
inline std::string bad_index_message(std::string_view noun) {
  return concat("the ", noun, " {0} at position {1} is out of the range [{2}, {3})");
}

class Device {
 public:
  struct Properties {
    const char* description = "";  // lives as long as this object
    uint64_t memory_size = 0;
    uint64_t largest_buffer = 0;
    uint64_t offset_alignment = 0;
    uint32_t flags = 0;
  };

  explicit Device(const char* name, int netdef_number = 0)
      : name_(name), netdef_number_(netdef_number) {}
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  virtual int count() const = 0;
  // Shown to the user if there is none.
  virtual const char* why_none() const { return ""; }
  virtual Properties describe(int index) = 0;
  virtual void make_current(int /*index*/) {}
  // What was current on the calling thread before a run is made so again after it.
  virtual void* save_current() noexcept { return nullptr; }
  virtual void restore_current(void* /*saved*/) noexcept {}

  // Throws an Error with OPD_OUT_OF_MEMORY when it is full.
  virtual void* allocate(int index, opd_memory_kind kind, uint64_t size) = 0;
  virtual void release(int index, opd_memory_kind kind, void* buffer) noexcept = 0;
  virtual void copy(const opd_copy& copy, void* stream) = 0;

  // A device that does all its work at once keeps these as they are.
  virtual void* create_stream(int /*index*/) { return nullptr; }
  virtual void destroy_stream(void* /*stream*/) noexcept {}
  virtual void finish_stream(void* /*stream*/) {}
  virtual void* create_event(int /*index*/) { return nullptr; }
  virtual void destroy_event(void* /*event*/) noexcept {}
  virtual void record_event(void* /*event*/, void* /*stream*/) {}
  virtual void wait_event(void* /*event*/, void* /*stream*/) {}

  virtual void* resource(void* /*stream*/, std::string_view name) {
    decline("the device '", name_, "' has no resource '", name, "'");
  }

  virtual bool has_graphs() const { return false; }
  virtual void begin_graph(void* /*stream*/) {}
  virtual void* end_graph(void* /*stream*/) { return nullptr; }
  virtual void launch_graph(void* /*graph*/, void* /*stream*/) {}
  virtual void destroy_graph(void* /*graph*/) noexcept {}

  // It points at this object.
  opd_device abi() {
    auto device = sized<opd_device>();
    device.name = name_;
    device.netdef_number = netdef_number_;
    device.count = count();
    device.why_none = why_none();
    device.user = this;
    device.describe = [](void* user, int32_t index, opd_device_properties* to, Call call) {
      return guarded(call, [&] {
        const Properties p = self(user).describe(index);
        const opd_device_properties all{to->struct_size,  p.description,      p.memory_size,
                                        p.largest_buffer, p.offset_alignment, p.flags};
        std::memcpy(to, &all, std::min<uint64_t>(all.struct_size, sizeof all));
      });
    };
    device.make_current = [](void* user, int32_t index, Call call) {
      return guarded(call, [&] { self(user).make_current(index); });
    };
    device.save_current = [](void* user) { return self(user).save_current(); };
    device.restore_current = [](void* user, void* saved) { self(user).restore_current(saved); };
    device.resource = [](void* user, void* stream, const char* name, void** found, Call call) {
      return guarded(call, [&] { *found = self(user).resource(stream, name); });
    };
    device.find_interface = [](void* user, const char* name, int32_t version) -> const void* {
      const bool is_graphs = std::strcmp(name, OPD_DEVICE_GRAPHS) == 0 && version == 1;
      return is_graphs && self(user).has_graphs() ? graphs() : nullptr;
    };
    bind_memory(device);
    bind_streams(device);
    return device;
  }

 private:
  using Call = const opd_call*;
  static Device& self(void* user) { return *static_cast<Device*>(user); }

  static void bind_memory(opd_device& device) {
    device.allocate = [](void* user, int32_t index, opd_memory_kind kind, uint64_t size,
                         void** buffer, Call call) {
      return guarded(call, [&] { *buffer = self(user).allocate(index, kind, size); });
    };
    device.release = [](void* user, int32_t index, opd_memory_kind kind, void* buffer) {
      self(user).release(index, kind, buffer);
    };
    device.copy = [](void* user, const opd_copy* copy, void* stream, Call call) {
      return guarded(call, [&] { self(user).copy(*copy, stream); });
    };
  }

  static void bind_streams(opd_device& device) {
    device.create_stream = [](void* user, int32_t index, void** stream, Call call) {
      return guarded(call, [&] { *stream = self(user).create_stream(index); });
    };
    device.destroy_stream = [](void* user, void* stream) { self(user).destroy_stream(stream); };
    device.finish_stream = [](void* user, void* stream, Call call) {
      return guarded(call, [&] { self(user).finish_stream(stream); });
    };
    device.create_event = [](void* user, int32_t index, void** event, Call call) {
      return guarded(call, [&] { *event = self(user).create_event(index); });
    };
    device.destroy_event = [](void* user, void* event) { self(user).destroy_event(event); };
    device.record_event = [](void* user, void* event, void* stream, Call call) {
      return guarded(call, [&] { self(user).record_event(event, stream); });
    };
    device.wait_event = [](void* user, void* event, void* stream, Call call) {
      return guarded(call, [&] { self(user).wait_event(event, stream); });
    };
  }

  static const opd_device_graphs* graphs() {
    static constexpr opd_device_graphs kGraphs{
        sizeof(opd_device_graphs),
        [](void* user, void* stream, Call call) {
          return guarded(call, [&] { self(user).begin_graph(stream); });
        },
        [](void* user, void* stream, void** graph, Call call) {
          return guarded(call, [&] { *graph = self(user).end_graph(stream); });
        },
        [](void* user, void* graph, void* stream, Call call) {
          return guarded(call, [&] { self(user).launch_graph(graph, stream); });
        },
        [](void* user, void* graph) { self(user).destroy_graph(graph); }};
    return &kGraphs;
  }

  const char* name_;
  int netdef_number_;
};

}  // namespace opdock
