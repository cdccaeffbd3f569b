// A net made ready for a set of fetches, and for inputs of certain dtypes and ranks. It is compiled
// once, and bound to the inputs' sizes whenever those change.
#pragma once

#include <set>

#include "host/run/program.hpp"
#include "host/run/shape_steps.hpp"

namespace opdock::host {

// The host, the workspace and `stop` must outlive it.
class Plan {
 public:
  // It is bound to the sizes that the workspace's blobs have. A nested net's plan is given the
  // device of the kernel that runs it.
  Plan(Host& host, Workspace& workspace, std::shared_ptr<const Net> net, const PlanOptions& options,
       std::atomic<bool>& stop, Device* outer_device = nullptr);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  // Whether it can run on the workspace as that is now.
  bool is_bound() { return fit() == Fit::bound; }
  // Makes it so, unless that takes another plan. Results of earlier runs are lost either way.
  bool bind();
  // Whether a plugin, here or in a nested net, has tied it to its first sizes.
  bool needs_fixed_sizes() const { return needs_fixed_sizes_; }

  void run(Trace* trace);
  // In place of run, if the program allows. See Executor.
  void queue();
  void complete();
  void set_run_number(uint64_t number) { run_counter_ = number; }
  uint64_t seed() const { return state_.seed; }
  void set_seed(uint64_t seed) { state_.seed = seed; }
  // Whether it needs no memory but the outer device's. A run then only queues work, on the stream
  // that its program has joined.
  bool is_inline() const { return program_ && state_.is_inline; }

  // These show the sizes that are bound. Binding may replace the program.
  const Graph& graph() const { return compiled_.graph; }
  Program& program() { return *program_; }
  const std::deque<Step>& steps() const { return program_->steps(); }
  // The kernels that a run calls, those of nested nets included.
  std::set<const KernelEntry*> kernels() const;
  int64_t arena_size() const { return program_->arena_size(); }
  int64_t replay_count() const { return program_->replay_count(); }
  NetType net_type() const { return compiled_.net_type; }
  // Of a blob that it fetches or stores.
  const ValueType& output_type(std::string_view name) const;

 private:
  enum class Fit { bound, other_sizes, none };
  struct Constant {
    const Blob* blob;
    uint64_t stamp;
  };

  Fit fit();
  bool names_are_unchanged();
  void bind_sizes();

  Workspace& workspace_;
  Device* outer_device_;
  NestedPlanner plan_nested_;
  CompiledGraph compiled_;
  RunState state_;
  uint64_t& run_counter_;
  uint64_t queued_count_ = 0;  // which the counter does not include
  SizeBinder sizes_;
  ShapeSteps shape_steps_;
  std::optional<Program> program_;  // none after a failure to make it
  std::vector<Constant> constants_;
  std::vector<std::pair<ValueId, const GraphValue*>> inputs_;  // the workspace's other blobs
  std::vector<size_t> sized_kernels_;                          // that depend on sizes
  uint64_t workspace_version_;
  bool needs_fixed_sizes_;
  bool is_half_bound_ = false;
};

}  // namespace opdock::host
