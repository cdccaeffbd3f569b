// One device of a plugin, such as cuda:0, as the host uses it. Its methods throw.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "host/core/device.hpp"
#include "host/core/function_ref.hpp"
#include "host/registry/entries.hpp"

namespace opdock::host {

// Thread-safe. It must outlive its buffers, streams and events, and its plugin must outlive it.
class Device {
 public:
  Device(const DeviceEntry& kind, int index, const Allocator::Interposer& interposer);
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  const DeviceEntry& kind() const { return kind_; }
  int index() const { return index_; }
  // "cuda:0"
  const std::string& name() const { return name_; }
  const opd_device_properties& properties() const { return properties_; }
  bool has_addresses() const { return (properties_.flags & OPD_DEVICE_POINTER_HANDLES) != 0; }
  bool is_emulated() const { return (properties_.flags & OPD_DEVICE_EMULATED) != 0; }
  // Null if it cannot record and replay work.
  const opd_device_graphs* graphs() const { return graphs_.begin != nullptr ? &graphs_ : nullptr; }

  Allocator& allocator() { return *allocator_; }
  // The CPU's memory, fit for asynchronous copies.
  Allocator& pinned() { return *pinned_; }

  // Streams are kept for the next taker, as libraries tie costly handles to them.
  void* take_stream();
  void give_back_stream(void* stream) noexcept;

  void make_current() const;
  // One end is on this device, and the other on the CPU or on a device of this kind. Throws
  // OPD_UNSUPPORTED if the two devices cannot reach each other.
  void queue_copy(const Location& from, const Location& to, int64_t size, void* stream) const;
  void finish(void* stream) const;
  // Returns when it is done.
  void copy(const Location& from, const Location& to, int64_t size);

  // Calls one of the plugin's functions, if it is not null, with its `user` and an opd_call.
  template <class Function, class... Arguments>
  void call(Function function, Arguments... arguments) const {
    if (function == nullptr) return;
    const auto body = [&](const opd_call* context) {
      return function(kind_.abi.user, arguments..., context);
    };
    call_with_context(body);
  }

 private:
  class PluginMemory;
  void call_with_context(FunctionRef<opd_status(const opd_call*)> body) const;

  const DeviceEntry& kind_;
  int index_;
  std::string name_;
  opd_device_properties properties_{sizeof properties_};
  opd_device_graphs graphs_{};
  std::unique_ptr<Allocator> allocator_;
  std::unique_ptr<Allocator> pinned_;
  std::mutex streams_mutex_;
  std::vector<void*> idle_streams_;
};

// Leaves the thread's current device of that kind as it found it, for the program's own GPU work.
class KeepCurrent {
 public:
  explicit KeepCurrent(const Device& device)
      : abi_(device.kind().abi),
        saved_(abi_.save_current == nullptr ? nullptr : abi_.save_current(abi_.user)) {}
  KeepCurrent(const KeepCurrent&) = delete;
  KeepCurrent& operator=(const KeepCurrent&) = delete;
  ~KeepCurrent() {
    if (abi_.restore_current != nullptr) abi_.restore_current(abi_.user, saved_);
  }

 private:
  const opd_device& abi_;
  void* saved_;
};

}  // namespace opdock::host
