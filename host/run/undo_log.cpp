#include "host/run/undo_log.hpp"

namespace opdock::host {

std::vector<Value*> updated_state(const Step& step, const Graph& graph) {
  std::vector<Value*> state;
  if (step.node().device != nullptr) return state;
  for (const StepOutput& output : step.outputs()) {
    const auto holds_it = [&](const GraphValue& value) {
      return value.source != nullptr && &value.source->value() == output.value;
    };
    if (output.source == Source::in_place && output.value->type().kind == OPD_TENSOR &&
        std::ranges::any_of(graph.values, holds_it))
      state.push_back(output.value);
  }
  return state;
}

bool UndoLog::takes(const Value& value) {
  constexpr int64_t kMostBytes = 4096;
  return value.type().is_dense() && value.type().byte_size() <= kMostBytes;
}

void UndoLog::save() {
  for (auto& [value, step, saved] : entries_) {
    const std::byte* bytes = value->tensor().bytes();
    saved.assign(bytes, bytes + value->type().byte_size());
  }
}

void UndoLog::restore_from(size_t first_step) const {
  for (const auto& [value, step, saved] : entries_) {
    if (step >= first_step) std::ranges::copy(saved, value->tensor().bytes());
  }
}

}  // namespace opdock::host
