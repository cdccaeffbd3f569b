// What one plan keeps on one device: its streams and its run record.
#pragma once

#include <deque>
#include <optional>

#include "host/devices/stream.hpp"
#include "host/passes/graph.hpp"

namespace opdock::host {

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

  // For another device that has waited for some of this one's work. Throws as finish_checked does.
  void check_from_afar() const;

  // A run is: set_run_number, open, the steps, close, finish. Open and close only queue work.
  void set_run_number(uint64_t run_number);
  void open();
  void close();
  // In place of open, the steps and close.
  void launch(void* graph);
  void finish();
  // In place of close and finish after a failure: waits until no stream has work left.
  void drain() noexcept;
  // After finish or drain: the message of the fault that a kernel has flagged, if any.
  std::optional<std::string> fault(const Graph& graph) const;

 private:
  struct Queue {
    Stream stream;
    Event idle;
    explicit Queue(Device& device) : stream(device), idle(device) {}
  };
  struct Fault {
    const GraphNode* node;
    std::string message;
  };

  // Pinned memory: the record to be sent, and then for each stream the one that it has fetched.
  opd_run_record& mirror(size_t index) const;
  void fetch_record(size_t stream);

  Device& device_;
  Buffer record_;
  Buffer mirrors_;
  Event opened_;
  bool is_record_current_ = false;  // or else it may hold the last run's fault
  bool is_recording_ = false;
  std::deque<Queue> queues_;
  std::mutex faults_mutex_;
  std::vector<Fault> faults_;  // a code is a position, from 1
  std::map<std::pair<const GraphNode*, std::string>, uint32_t> codes_;
};

}  // namespace opdock::host
