// Runs a plan that uses devices: the steps only queue their work, and the run waits once, at its
// end.
#pragma once

#include "host/run/executor.hpp"
#include "host/run/replay.hpp"

namespace opdock::host {

// The arguments must outlive it.
class DeviceExecutor final : public Executor {
 public:
  // Gives the steps their streams and events. `order` is the executor that starts them.
  DeviceExecutor(RunState& state, std::deque<Step>& steps, const Schedule& schedule,
                 std::unique_ptr<Executor> order, bool may_replay);

  // Whether it returns or throws, no device has work left.
  void run(Trace* trace) override;
  void forget_sizes() override {
    if (replay_) replay_->forget_sizes();
  }
  int64_t replay_count() const override { return replay_ ? replay_->launch_count() : 0; }

 private:
  void throw_if_faulted() const;

  RunState& state_;
  std::unique_ptr<Executor> order_;
  std::deque<DeviceContext> contexts_;
  std::vector<Transfer*> transfers_;
  std::optional<Replay> replay_;
};

}  // namespace opdock::host
