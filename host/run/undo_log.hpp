// Taking back what the CPU has done in a run whose failure a device reports only later.
#pragma once

#include <deque>

#include "host/run/step.hpp"

namespace opdock::host {

// The workspace's tensors that a step on the CPU updates in place, such as a counter.
std::vector<Value*> updated_state(const Step& step, const Graph& graph);

class UndoLog {
 public:
  // Copying a larger tensor in each run would cost more than waiting for the device.
  static bool takes(const Value& value);

  // It must outlive the log.
  void watch(Value& value) { entries_.push_back({&value}); }
  void save();
  void restore() const;

 private:
  struct Entry {
    Value* value;
    std::vector<std::byte> saved;
  };
  std::vector<Entry> entries_;
};

}  // namespace opdock::host
