// Copying a value between the CPU and a device, or between two devices of one kind, in a run.
#pragma once

#include "host/run/device_context.hpp"

namespace opdock::host {

// The CPU's end goes through pinned memory. So the CPU need not wait for an upload before it reuses
// the source, and recorded work does not depend on where the CPU keeps its tensors.
class Transfer {
 public:
  // `is_awaited`: some step reads the target. The values must outlive this object.
  Transfer(const Value& source, Value& target, const Device* target_device, bool is_awaited)
      : source_(source),
        target_(target),
        is_download_(target_device == nullptr),
        is_awaited_(is_awaited) {}

  // The context of another device that it copies from, whose faults must stop what follows here.
  void watch(const DeviceContext& source) { source_context_ = &source; }

  // Whether it only ever queues work, for a value of this type.
  bool is_asynchronous(const ValueType& type) const;

  // The CPU's part before the copy. The target has its memory by then.
  void stage(DeviceContext& device_context);
  void queue(DeviceContext& device_context, size_t stream);
  // The CPU's part after it, once the run in that slot has ended.
  void complete(size_t slot);

 private:
  // Calls action(from, to, offset in the staging buffer, size) for each dense part of the value.
  template <class Action>
  int64_t for_each_part(const Action& action) const;
  void copy_between_devices(Stream& stream);

  const Value& source_;
  Value& target_;
  const DeviceContext* source_context_ = nullptr;
  bool is_download_;
  bool is_awaited_;
  struct Staging {
    Buffer buffer;
    bool is_used = false;
  };
  std::array<Staging, kRunSlots> stagings_;
};

}  // namespace opdock::host
