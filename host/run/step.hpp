// One node of a plan, ready to run.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "host/compile/kernel_instance.hpp"
#include "host/compile/sharing.hpp"
#include "host/passes/shape_inference.hpp"
#include "host/run/scratch.hpp"
#include "host/run/transfer.hpp"

namespace opdock::host {

// What the steps of one plan share.
struct RunState {
  Host& host;
  const Graph& graph;
  std::atomic<bool>& stop;  // set by a failure or a cancellation
  uint64_t seed = 0;
  uint64_t run_number = 0;
  bool is_inline = false;  // see Plan
  ScratchPool scratches;

  void throw_if_stopped() const {
    if (stop.load(std::memory_order_relaxed)) throw Error("the run was cancelled", OPD_CANCELLED);
  }
};

struct StepOutput {
  Value* value;
  Source source;
  size_t input;   // see Placement
  bool is_fixed;  // has its type and its place in the arena already
  bool is_read;   // by another step
};

// Everything that it is given must outlive it.
class Step : Call {
 public:
  Step(RunState& state, const GraphNode& node, const KernelInstance& kernel,
       std::vector<const Value*> inputs, std::vector<StepOutput> outputs);
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;

  const GraphNode& node() const { return node_; }
  const KernelEntry* kernel() const { return kernel_.entry(); }
  const std::vector<const Value*>& inputs() const { return inputs_; }
  const std::vector<StepOutput>& outputs() const { return outputs_; }
  const GraphValue& planned_output(size_t index) const {
    return state_.graph.values[node_.outputs[index]];
  }

  // After an output has become empty or stopped being so, or the kernel has been bound.
  void refresh();
  bool is_late() const { return is_late_; }

  // On a device it returns when the work is queued.
  void run() {
    if (is_routine_) [[likely]] {
      call_kernel();
    } else if (on_device_) {
      run_on_device(false);
    } else {
      for (DeviceContext* guard : guards_) guard->check_all_streams();
      prepare();
      execute();
    }
  }
  // All that comes before the work itself: late inference, and the outputs' types and memory.
  void prepare();
  void wait_for_device();
  // For a step on the CPU that must not run after a fault on that device.
  void guard_by(DeviceContext& device_context) {
    guards_.push_back(&device_context);
    is_routine_ = false;
  }
  bool is_guarded() const { return !guards_.empty(); }

  // The rest is for steps on a device, which must be placed before they run.
  void place(DeviceContext& device_context, size_t stream, std::vector<const Event*> waits,
             bool is_awaited);
  void run_on_device(bool is_prepared);
  bool is_capturable() const;
  size_t stream_number() const { return on_device_->stream; }
  const Event& done() const { return *on_device_->done; }
  Transfer* transfer() { return on_device_->transfer ? &*on_device_->transfer : nullptr; }

 private:
  friend class Call;

  // For a node whose shapes were not all known at binding.
  struct LateInference {
    ShapeInference inference;
    std::vector<Shape> input_shapes;
    std::optional<std::span<const ShapeInference::Output>> results;
  };

  struct OnDevice {
    DeviceContext& owner;
    size_t stream;
    std::vector<const Event*> waits;
    std::optional<Event> done;
    std::optional<Transfer> transfer;
    std::vector<std::pair<std::string, uint32_t>> faults;  // messages and their codes
    Buffer landing;                                        // for read_device

    OnDevice(DeviceContext& its_owner, size_t its_stream, std::vector<const Event*> its_waits)
        : owner(its_owner), stream(its_stream), waits(std::move(its_waits)) {}
  };

  Stream& stream() { return on_device_->owner.stream(on_device_->stream); }
  void join_subplans();
  bool are_subplans_capturable() const;
  Memory& memory_for(size_t output);
  void call_kernel() {
    const opd_status status = run_kernel_(kernel_user_, kernel_instance_, &context_);
    if (scratch_ != nullptr) std::exchange(scratch_, nullptr)->release();
    finish(status);
  }
  void execute();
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
  void device_scratch(uint64_t size, void** buffer);
  void declare_fault(const char* message, uint32_t* code);
  void read_device(const void* buffer, uint64_t offset, uint64_t size, void* target);
  const void* find_interface(const char* name, int32_t version);
  void resource(const char* name, void** resource);
  void read_file(const char* path, const void** bytes, uint64_t* size);
  void write_file(const char* path, const void* bytes, uint64_t size);
  void run_nested(opd_subplan* handle, const opd_value* const* feeds, const opd_value** fetches);
  void run_subplan(Subplan& nested);
  void infer_nested(const opd_net* net, const opd_net_binding* binding,
                    const opd_value* const* feeds, const opd_value** fetches);
  void deliver(const Value& result, const opd_value* target);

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
  const KernelInstance& kernel_;
  std::vector<const Value*> inputs_;
  std::vector<StepOutput> outputs_;
  std::unique_ptr<LateInference> late_;
  std::unique_ptr<OnDevice> on_device_;
  std::vector<DeviceContext*> guards_;
  std::unique_ptr<NetQueries> queries_;  // once the kernel has asked something
  bool is_late_ = false;                 // binding leaves a size open
  bool is_ready_ = false;                // nothing needs preparing
  bool inference_reads_contents_ = false;
};

}  // namespace opdock::host
