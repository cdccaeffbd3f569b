// One node of a plan, ready to run.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "host/host.hpp"
#include "host/passes/kernel_choice.hpp"
#include "host/passes/shape_inference.hpp"
#include "host/passes/sharing.hpp"
#include "host/run/scratch.hpp"

namespace opdock::host {

// What the steps of one plan share.
struct RunState {
  Host& host;
  const Graph& graph;
  std::atomic<bool>& stop;  // set by a failure or a cancellation
  uint64_t seed = 0;
  uint64_t run_number = 0;
  ScratchPool scratches;
};

struct StepOutput {
  Value* value;
  Source source;
  size_t input;   // see Placement
  bool is_fixed;  // has its type and its place in the arena already
};

// Everything that it is given must outlive it.
class Step : Call {
 public:
  Step(RunState& state, const GraphNode& node, KernelInstance kernel,
       std::vector<const Value*> inputs, std::vector<StepOutput> outputs);
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;

  const GraphNode& node() const { return node_; }
  const KernelEntry* kernel() const { return kernel_.entry(); }
  const std::vector<StepOutput>& outputs() const { return outputs_; }

  void run() {
    if (is_routine_) [[likely]] {
      call_kernel();
    } else {
      run_with_preparation();
    }
  }

 private:
  friend class Call;

  // For a node whose shapes were not all known at planning.
  struct LateInference {
    ShapeInference inference;
    std::vector<Shape> input_shapes;
    const std::vector<ShapeInference::Output>* results = nullptr;
  };

  void call_kernel() {
    const opd_status status = run_kernel_(kernel_user_, kernel_instance_, &context_);
    if (scratch_ != nullptr) std::exchange(scratch_, nullptr)->release();
    finish(status);
  }
  void run_with_preparation();
  void infer_again();
  void prepare_output(size_t index);
  bool has_work() const;

  // The run context's functions.
  StepOutput& output_at(int32_t index);
  void allocate_output(int32_t index, const int64_t* shape, int64_t stored);
  void set_object(int32_t index, void* object);
  void scratch(uint64_t size, void** memory);
  opd_status parallel_for(int64_t count, int64_t grain, opd_range_fn body, void* user);
  int32_t is_cancelled();

  // What a routine step touches comes first.
  bool is_routine_ = false;
  Scratch* scratch_ = nullptr;  // while the kernel holds one
  decltype(opd_kernel::run) run_kernel_ = nullptr;
  void* kernel_user_ = nullptr;
  void* kernel_instance_ = nullptr;
  opd_run_context context_{};
  std::vector<const opd_value*> arguments_;  // inputs, then outputs

  RunState& state_;
  const GraphNode& node_;
  KernelInstance kernel_;
  std::vector<const Value*> inputs_;
  std::vector<StepOutput> outputs_;
  std::unique_ptr<LateInference> late_;
  bool inference_reads_contents_ = false;
};

}  // namespace opdock::host
