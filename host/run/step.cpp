#include "host/run/step.hpp"

#include "host/registry/objects.hpp"

#include <algorithm>

#include "host/run/subplan.hpp"
#include "opdock/random.hpp"

namespace opdock::host {

Step::Step(RunState& state, const GraphNode& node, const KernelInstance& kernel,
           std::vector<const Value*> inputs, std::vector<StepOutput> outputs)
    : state_(state),
      node_(node),
      kernel_(kernel),
      inputs_(std::move(inputs)),
      outputs_(std::move(outputs)) {
  bool is_late = false;
  arguments_.reserve(inputs_.size() + outputs_.size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    arguments_.push_back(inputs_[i]->abi());
    const GraphValue& planned = state.graph.values[node.inputs[i]];
    if (node.input_slot(i).is(OPD_SLOT_READ_BY_INFERENCE) && !planned.has_contents()) {
      inference_reads_contents_ = true;
    }
    is_late = is_late || inference_reads_contents_ || !planned.type.shape.is_known();
  }
  if (is_late && !node.definition->is(OPD_OPERATOR_SHARES_SCOPE)) {
    late_ = std::make_unique<LateInference>(LateInference{ShapeInference(state.host, state.graph)});
  }

  is_late_ = is_late;
  for (const StepOutput& output : outputs_) {
    arguments_.push_back(output.value->abi());
    if (output.source == Source::copy_to_update) arguments_[output.input] = output.value->abi();
  }
  refresh();

  if (kernel_.entry() == nullptr) return;
  run_kernel_ = kernel_.entry()->abi.run;
  kernel_user_ = kernel_.entry()->abi.user;
  context_ = context<opd_run_context>();
  context_.inputs = arguments_.data();
  context_.outputs = arguments_.data() + inputs_.size();
  context_.input_count = static_cast<int32_t>(inputs_.size());
  context_.output_count = static_cast<int32_t>(outputs_.size());
  context_.thread_count = state.host.pool().size();
  context_.allocate_output = kThunk<&Step::allocate_output>;
  context_.set_object = kThunk<&Step::set_object>;
  context_.scratch = kThunk<&Step::scratch>;
  context_.parallel_for = kThunk<&Step::parallel_for>;
  context_.is_cancelled = kThunk<&Step::is_cancelled>;
  context_.log = [](void* host, opd_log_level level, const char* message) noexcept {
    from<Step>(host).state_.host.log(level, message);
  };
  context_.find_interface = kThunk<&Step::find_interface>;
}

void Step::refresh() {
  is_ready_ = !is_late_;
  if (late_) late_->results.reset();  // it may have read a list of sizes
  for (size_t o = 0; o < outputs_.size(); ++o) {
    const StepOutput& output = outputs_[o];
    const ValueType& type = planned_output(o).type;
    const bool is_ready = output.source == Source::absent ||
                          (output.source == Source::in_place && type.shape.count() > 0) ||
                          (output.source == Source::fresh && output.is_fixed &&
                           type.shape.count() > 0 && !node_.output_slot(o).is(OPD_SLOT_INFERRED));
    is_ready_ = is_ready_ && is_ready;
  }
  is_routine_ = is_ready_ && kernel_.entry() != nullptr && !on_device_ && guards_.empty() &&
                !node_.definition->is(OPD_OPERATOR_RANDOM) && kernel_.subplans().empty();
  kernel_instance_ = kernel_.instance();
  if (on_device_) join_subplans();
}

void Step::prepare() {
  if (is_ready_) return;
  if (late_) infer_again();
  for (size_t o = 0; o < outputs_.size(); ++o) prepare_output(o);
  if (on_device_ && on_device_->transfer) on_device_->transfer->stage(on_device_->owner);
}

void Step::execute() {
  for (size_t o = 0; o < outputs_.size(); ++o) {
    const StepOutput& output = outputs_[o];
    if (output.source != Source::copy && output.source != Source::copy_to_update) continue;
    const Value& input = *inputs_[output.input];
    input.type().kind == OPD_OBJECT ? output.value->clone(memory_for(o), input)
                                    : output.value->copy_elements(memory_for(o), input);
  }
  if (kernel_.entry() == nullptr || !has_work()) return;
  if (node_.definition->is(OPD_OPERATOR_RANDOM)) {
    const std::optional<DeviceOption>& device =
        node_.op->device ? node_.op->device : state_.graph.net->device;
    const uint64_t seed = device && device->random_seed
                              ? state_.seed ^ mix_bits(*device->random_seed + 1ULL)
                              : state_.seed;
    context_.seed_key = RandomStream(seed).word(node_.position);
    context_.seed = RandomStream(context_.seed_key).word(state_.run_number);
  }
  for (const std::shared_ptr<Subplan>& nested : kernel_.subplans()) nested->rewind();
  if (queries_) queries_->clear();
  call_kernel();
  for (size_t o = 0; o < outputs_.size(); ++o) {
    require(outputs_[o].source == Source::absent || outputs_[o].value->has_contents(),
            "its kernel did not allocate the output '", node_.op->outputs[o], "'");
  }
}

void Step::infer_again() {
  LateInference& late = *late_;
  late.input_shapes.resize(inputs_.size());
  bool is_stale = !late.results || inference_reads_contents_;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (late.input_shapes[i] == inputs_[i]->shape()) continue;
    late.input_shapes[i] = inputs_[i]->shape();
    is_stale = true;
  }
  if (!is_stale) return;
  // Inference sees the real inputs, also where the kernel will see a copy.
  const auto point_at = [&](bool copies) {
    for (const StepOutput& output : outputs_) {
      if (output.source != Source::copy_to_update) continue;
      arguments_[output.input] = copies ? output.value->abi() : inputs_[output.input]->abi();
    }
  };
  late.results.reset();
  point_at(false);
  late.results = late.inference.run(node_, arguments_.data());
  point_at(true);
}

void Step::prepare_output(size_t index) {
  const StepOutput& output = outputs_[index];
  if (output.source == Source::absent) return;
  const GraphValue& planned = planned_output(index);
  ValueType type = planned.type;
  const std::vector<std::byte>* contents = &planned.inferred_contents;
  if (late_) {
    const ShapeInference::Output& result = (*late_->results)[index];
    type = result.type;
    type.storage = planned.type.storage;
    contents = &result.contents;
    require(planned.type.admits(type) && (type.shape.is_known() || !planned.type.shape.is_known()),
            "its inference gave '", planned.name, "' as ", planned.type,
            " at planning, but now as ", type);
  }

  Value& value = *output.value;
  const Value* input = output.input == kNone ? nullptr : inputs_[output.input];
  if (output.source == Source::in_place || output.source == Source::copy_to_update) {
    require(type == input->type(), "'", planned.name, "' is updated in place, so it cannot become ",
            type);
  }
  if (&value == input) return;
  if (!output.is_fixed) value.describe(type, planned.device);
  if (output.source == Source::view) return value.borrow(input->location());
  if (type.kind == OPD_OBJECT) return;
  if (input != nullptr && !type.is_dense())
    return value.allocate(memory_for(index), input->stored());
  if (!output.is_fixed && type.has_fixed_size()) value.allocate(memory_for(index));
  if (input == nullptr && node_.output_slot(index).is(OPD_SLOT_INFERRED)) {
    require(type.has_fixed_size() && std::ssize(*contents) == type.byte_size(),
            "its inference does not give the contents of '", planned.name, "'");
    std::ranges::copy(*contents, value.tensor().bytes());
  }
}

Memory& Step::memory_for(size_t output) {
  Device* device = planned_output(output).device;
  if (device != nullptr && device == node_.device) return stream();
  return state_.host.allocator(device);
}

bool Step::has_work() const {
  if ((kernel_.entry()->abi.flags & OPD_KERNEL_RUNS_WHEN_EMPTY) != 0) return true;
  return node_.has_side_effect() || std::ranges::any_of(outputs_, [](const StepOutput& output) {
           return output.source != Source::absent &&
                  !(output.value->type().is_dense() && output.value->abi()->count == 0);
         });
}

StepOutput& Step::output_at(int32_t index) {
  require(index >= 0 && index < std::ssize(outputs_) &&
              outputs_[static_cast<size_t>(index)].source != Source::absent,
          "its kernel asks for output ", index, ", which is not there");
  return outputs_[static_cast<size_t>(index)];
}

void Step::allocate_output(int32_t index, const int64_t* shape, int64_t stored) {
  Value& value = *output_at(index).value;
  ValueType type = value.type();
  type.shape = given_shape(items(shape, type.shape.rank()));
  require(type.kind != OPD_OBJECT && value.type().admits(type), "its kernel asks for ", type,
          ", but inference gave ", value.type());
  if (type.is_dense() && value.has_contents()) return;
  if (type != value.type()) value.describe(type, value.device());
  value.allocate(memory_for(static_cast<size_t>(index)), stored);
}

void Step::set_object(int32_t index, void* object) {
  Value& value = *output_at(index).value;
  require(value.type().kind == OPD_OBJECT && object != nullptr, "output ", index,
          " takes no such object");
  const TypeEntry& type = state_.host.registry().type(value.type().type_name);
  value.hold(own_object(type, object, node_.op->outputs[static_cast<size_t>(index)]));
}

void Step::scratch(uint64_t size, void** memory) {
  require(size <= INT64_MAX, "its kernel asks for ", size, " bytes of scratch memory");
  if (scratch_ == nullptr) scratch_ = &state_.scratches.acquire();
  *memory = scratch_->take(static_cast<int64_t>(size));
}

opd_status Step::parallel_for(int64_t count, int64_t grain, opd_range_fn body, void* user) {
  grain = std::max<int64_t>(grain, 1);
  std::atomic<opd_status> status = OPD_OK;
  state_.host.pool().for_each(ceil_div(count, grain), [&](int64_t piece, int worker) {
    if (status.load(std::memory_order_relaxed) != OPD_OK) return;
    const int64_t begin = piece * grain;
    const opd_status result = body(user, begin, begin + std::min(grain, count - begin), worker);
    if (result != OPD_OK) status = result;
  });
  return status;
}

int32_t Step::is_cancelled() { return state_.stop.load(std::memory_order_relaxed) ? 1 : 0; }

}  // namespace opdock::host
