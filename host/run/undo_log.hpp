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

  // The value, which that step updates, must outlive the log.
  void watch(Value& value, size_t step) { entries_.push_back({&value, step}); }
  void save();
  void restore_from(size_t first_step) const;

 private:
  struct Entry {
    Value* value;
    size_t step;
    std::vector<std::byte> saved;
  };
  std::vector<Entry> entries_;
};

}  // namespace opdock::host
