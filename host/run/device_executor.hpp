// Runs a plan that uses devices: the steps only queue their work, and the run waits once, at its
// end.
#pragma once

#include "host/run/executor.hpp"
#include "host/run/replay.hpp"
#include "host/run/undo_log.hpp"

namespace opdock::host {

// The arguments must outlive it.
class DeviceExecutor final : public Executor {
 public:
  // Gives the steps their streams and events. `order` is the executor that starts them.
  DeviceExecutor(RunState& state, std::deque<Step>& steps, const Schedule& schedule,
                 std::unique_ptr<Executor> order, bool may_replay);

  ~DeviceExecutor() override;

  // Whether it returns or throws, no device has work left.
  void run(Trace* trace) override;
  bool can_queue() const override { return is_undoable_ && replay_ && replay_->is_in_force(); }
  void queue() override;
  void complete() override;
  void forget_sizes() override {
    if (replay_) replay_->forget_sizes();
  }
  int64_t replay_count() const override { return replay_ ? replay_->launch_count() : 0; }

 private:
  void protect_state(std::deque<Step>& steps);
  template <class Action>
  void on_each_device(const Action& action);
  // Calls it, and after a failure or a fault takes back the run in that slot.
  template <class Action>
  void undoing_on_failure(size_t slot, const Action& action);
  void start(size_t slot, Trace* trace);
  template <class Action>
  void keeping_current(const Action& action, size_t device = 0);
  std::optional<DeviceFault> find_fault(size_t slot) const;
  size_t index_of(const GraphNode* node) const;

  RunState& state_;
  std::unique_ptr<Executor> order_;
  std::deque<DeviceContext> contexts_;
  std::vector<Transfer*> transfers_;
  std::optional<Replay> replay_;
  std::array<UndoLog, kRunSlots> undo_logs_;
  bool is_in_order_ = false;   // the steps are being started one by one, so none is ahead
  bool is_undoable_ = true;    // the logs hold all that the CPU updates
  std::deque<size_t> queued_;  // slots, the oldest first
};

}  // namespace opdock::host
