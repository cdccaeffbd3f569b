// Executors run a plan's steps.
#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <vector>

#include "host/compile/schedule.hpp"
#include "host/run/step.hpp"

namespace opdock::host {

struct StepTiming {
  std::chrono::steady_clock::time_point start;
  std::chrono::steady_clock::time_point end;
  int thread = 0;  // the system's number for it
};

// By step.
using Trace = std::vector<StepTiming>;

class Executor {
 public:
  virtual ~Executor() = default;
  // Throws the first failure, after every step that had started has ended. Later steps do not run.
  virtual void run(Trace* trace) = 0;
  // Whether `queue` may be used: the next run would wait for nothing before its end.
  virtual bool can_queue() const { return false; }
  // Starts a run, behind at most one other. If it throws, that other is still to be completed.
  virtual void queue() {}
  // Waits for the oldest queued run. If that has failed, the one behind it has changed nothing.
  virtual void complete() {}
  // Between runs, when sizes have changed.
  virtual void forget_sizes() {}
  // How many runs were one launch of a recorded device graph.
  virtual int64_t replay_count() const { return 0; }
};

// The arguments must outlive the executor.
std::unique_ptr<Executor> make_simple_executor(RunState& state, std::deque<Step>& steps);
std::unique_ptr<Executor> make_dag_executor(RunState& state, std::deque<Step>& steps,
                                            const Schedule& schedule);

}  // namespace opdock::host
