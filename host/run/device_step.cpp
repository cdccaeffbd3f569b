// The parts of a step that only one on a device has.
#include "host/run/step.hpp"
#include "host/run/subplan.hpp"

namespace opdock::host {

void Step::place(DeviceContext& device_context, size_t stream, std::vector<const Event*> waits,
                 bool is_awaited) {
  on_device_ = std::make_unique<OnDevice>(device_context, stream, std::move(waits));
  if (is_awaited) on_device_->done.emplace(device_context.device());
  const StepOutput& first = outputs_.empty() ? StepOutput{} : outputs_.front();
  if (first.source == Source::transfer) {
    on_device_->transfer.emplace(*inputs_.front(), *first.value, planned_output(0).device,
                                 first.is_read);
  }
  is_routine_ = false;
  context_.device_index = device_context.device().index();
  context_.stream = this->stream().handle();
  context_.record = device_context.record();
  context_.device_scratch = kThunk<&Step::device_scratch>;
  context_.declare_fault = kThunk<&Step::declare_fault>;
  context_.read_device = kThunk<&Step::read_device>;
  join_subplans();
}

void Step::join_subplans() {
  for (const std::shared_ptr<Subplan>& nested : kernel_.subplans()) {
    if (nested->plan().is_inline())
      nested->plan().program().join(on_device_->owner, on_device_->stream);
  }
}

void Step::run_on_device(bool is_prepared) {
  const std::lock_guard lock(stream().mutex());
  node_.device->make_current();
  for (const Event* event : on_device_->waits) stream().wait(*event);
  if (!is_prepared) prepare();
  if (on_device_->transfer) {
    on_device_->transfer->queue(on_device_->owner, on_device_->stream);
  } else {
    execute();
  }
  stream().release_scratch();
  if (on_device_->done) stream().record(*on_device_->done);
}

void Step::wait_for_device() {
  if (!on_device_) return;
  const std::lock_guard lock(stream().mutex());
  stream().finish();
}

bool Step::is_capturable() const {
  if (late_) return false;
  if (on_device_->transfer) return on_device_->transfer->is_asynchronous(planned_output(0).type);
  const bool has_kernel = kernel() != nullptr;
  if (has_kernel && (kernel()->abi.flags & OPD_KERNEL_CAPTURABLE) == 0) return false;
  if (!are_subplans_capturable()) return false;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const GraphValue& input = state_.graph.values[node_.inputs[i]];
    if (input.type.kind == OPD_ABSENT) continue;
    // A kernel that may be recorded feeds its nested net the same from the CPU in every run.
    const bool is_settled = state_.is_inline || input.has_contents();
    if (node_.reads_elements(i) &&
        (!input.type.is_dense() || (input.device == nullptr && !is_settled)))
      return false;
  }
  for (size_t o = 0; o < outputs_.size(); ++o) {
    const GraphValue& output = planned_output(o);
    if (!output.type.has_fixed_size() ||
        (output.device == nullptr && !node_.output_slot(o).is(OPD_SLOT_INFERRED)))
      return false;
  }
  return true;
}

bool Step::are_subplans_capturable() const {
  const auto can_be_recorded = [](const Step& step) {
    return step.node().device == nullptr ? step.kernel() == nullptr : step.is_capturable();
  };
  return std::ranges::all_of(kernel_.subplans(), [&](const std::shared_ptr<Subplan>& nested) {
    return nested->plan().is_inline() &&
           std::ranges::all_of(nested->plan().steps(), can_be_recorded);
  });
}

void Step::device_scratch(uint64_t size, void** buffer) {
  require(size <= INT64_MAX, "its kernel asks for ", size, " bytes of scratch memory");
  *buffer = stream().take_scratch(static_cast<int64_t>(size));
}

void Step::declare_fault(const char* message, uint32_t* code) {
  constexpr size_t kMostMessages = 64;
  require(message != nullptr, "its kernel declares a fault without a message");
  auto& faults = on_device_->faults;
  auto found =
      std::ranges::find_if(faults, [&](const auto& fault) { return fault.first == message; });
  if (found == faults.end()) {
    require(faults.size() < kMostMessages, "its kernel declares more than ", kMostMessages,
            " faults; what varies belongs in a fault's numbers");
    found = faults.emplace(found, message, on_device_->owner.declare_fault(node_, message));
  }
  *code = found->second;
}

void Step::read_device(const void* buffer, uint64_t offset, uint64_t size, void* target) {
  require(size <= INT64_MAX, "its kernel asks to read ", size, " bytes");
  const auto bytes = static_cast<int64_t>(size);
  // The copy is queued, so its target must be memory that outlasts a failure.
  Buffer& landing = on_device_->landing;
  if (landing.capacity() < bytes) landing = node_.device->pinned().allocate(bytes);
  stream().copy({node_.device, const_cast<void*>(buffer), offset}, landing.location(), bytes);
  on_device_->owner.finish_checked(on_device_->stream);
  copy_now(landing.location(), {nullptr, target}, bytes);
}

}  // namespace opdock::host
