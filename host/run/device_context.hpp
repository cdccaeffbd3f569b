// What one plan keeps on one device: its streams and its run record.
#pragma once

#include <deque>
#include <optional>

#include "host/devices/stream.hpp"
#include "host/passes/graph.hpp"

namespace opdock::host {

// A run may be queued while the last one is under way. Each has a slot of pinned memory.
inline constexpr size_t kRunSlots = 2;

struct DeviceFault {
  const GraphNode* node;  // null if nobody has declared it
  std::string message;
};

class DeviceContext {
 public:
  DeviceContext(Device& device, size_t stream_count);

  Device& device() const { return device_; }
  Stream& stream(size_t index) { return queues_[index].stream; }
  void* record() const { return record_.data(); }
  uint64_t scratch_version() const;
  void set_recording(bool is_recording);

  // Thread-safe. The node must outlive this object.
  uint32_t declare_fault(const GraphNode& node, std::string message);
  // Finishes a stream in the middle of a run, and throws if a kernel has flagged a fault.
  void finish_checked(size_t stream);

  // The same for every stream, if some kernel may flag one.
  void check_all_streams();
  // For another device that has waited for some of this one's work. Throws as finish_checked does.
  void check_from_afar() const;

  // A run is: start, open, the steps, close, finish. Only the last waits.
  void start(uint64_t run_number, size_t slot);
  size_t slot() const { return slot_; }
  void open();
  void close();
  // In place of open, the steps and close.
  void launch(void* graph);
  void finish();
  // In place of finish, for a run that another may follow: one call after close, and one to wait.
  void mark_end();
  void await_end(size_t slot);
  // In place of close and finish after a failure: waits until no stream has work left.
  void drain() noexcept;
  // After finish or drain: the fault that a kernel has flagged, if any. It stays
  // flagged on the device, so that a run behind it changes nothing, until the start after a drain.
  std::optional<DeviceFault> fault(const Graph& graph, size_t slot) const;

 private:
  struct Queue {
    Stream stream;
    Event idle;
    explicit Queue(Device& device) : stream(device), idle(device) {}
  };

  struct Ends {
    Stream watcher;
    std::array<Event, kRunSlots> events;
    explicit Ends(Device& device) : watcher(device), events{Event(device), Event(device)} {}
  };

  // Pinned memory: the record to be sent, and then for each stream the one that it has fetched.
  opd_run_record& mirror(size_t index, size_t slot) const;
  opd_run_record& mirror(size_t index) const { return mirror(index, slot_); }
  void fetch_record(size_t stream);

  Device& device_;
  Buffer record_;
  Buffer mirrors_;
  Event opened_;
  std::optional<Ends> ends_;
  size_t slot_ = 0;
  bool is_record_stale_ = true;  // it may hold an old fault
  std::deque<Queue> queues_;
  std::mutex faults_mutex_;
  std::vector<DeviceFault> faults_;  // a code is a position, from 1
  std::map<std::pair<const GraphNode*, std::string>, uint32_t> codes_;
};

}  // namespace opdock::host
