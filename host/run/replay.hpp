// Running a static net's device work as one recorded graph.
#pragma once

#include <deque>

#include "host/run/step.hpp"

namespace opdock::host {

// The CPU's steps still run one by one, before the launch. The arguments must outlive it.
class Replay {
 public:
  // All steps are on this device, which has graphs, or on the CPU.
  Replay(RunState& state, std::deque<Step>& steps, DeviceContext& device_context);

  // In place of DeviceContext::open, the steps and DeviceContext::close. False, having done
  // nothing, if this run is to go the direct way.
  bool try_run();
  // Whether try_run will take the next run too.
  bool is_in_force() const;
  // A graph holds for the sizes that it was recorded with.
  void forget_sizes();
  int64_t launch_count() const { return launch_count_; }

 private:
  // A graph holds for the addresses that it was recorded with. A blob that the net does not update
  // in place alternates between two.
  struct Recording {
    size_t slot;
    std::vector<Location> locations;
    std::shared_ptr<void> graph;
  };

  template <class Action>
  void for_each_step(const Action& action);
  bool is_possible() const;
  void queue_steps();
  void* find_or_record();
  std::shared_ptr<void> record();

  RunState& state_;
  std::deque<Step>& steps_;
  DeviceContext& context_;
  std::vector<const Value*> movable_;  // the device's values that are not in the arena
  std::vector<Recording> recordings_;
  uint64_t scratch_version_ = 0;
  uint64_t seed_ = 0;  // of the recordings; a nested net's changes from call to call
  int64_t run_count_ = 0;
  int64_t runs_at_these_sizes_ = 0;
  bool is_possible_ = false;  // at these sizes
  int64_t launch_count_ = 0;
  int64_t recording_count_ = 0;
  int failure_count_ = 0;
};

}  // namespace opdock::host
