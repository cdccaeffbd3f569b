#include "host/run/replay.hpp"

#include <set>

#include "host/core/text.hpp"

namespace opdock::host {
namespace {

// These let kernels choose their algorithms, and scratch memory settle.
constexpr int64_t kDirectRuns = 2;
constexpr size_t kMostRecordings = 4;
constexpr int kMostFailures = 2;
// Recording costs far more than a run, so it must pay: after the first few, one in this many runs.
constexpr int64_t kRunsPerRecording = 16;

}  // namespace

Replay::Replay(RunState& state, std::deque<Step>& steps, DeviceContext& device_context)
    : state_(state), steps_(steps), context_(device_context) {
  std::set<const Value*> movable;
  for (const Step& step : steps) {
    for (size_t i = 0; i < step.inputs().size(); ++i) {
      const GraphValue& input = state.graph.values[step.node().inputs[i]];
      if (input.device != nullptr && input.source != nullptr) movable.insert(step.inputs()[i]);
    }
    for (size_t o = 0; o < step.outputs().size(); ++o) {
      const StepOutput& output = step.outputs()[o];
      const bool has_own_memory =
          output.source != Source::in_place && output.source != Source::view;
      if (step.planned_output(o).device != nullptr && has_own_memory && !output.is_fixed)
        movable.insert(output.value);
    }
  }
  movable_.assign(movable.begin(), movable.end());
}

template <class Action>
void Replay::for_each_step(const Action& action) {
  for (Step& step : steps_) {
    located([&] { return state_.graph.label(step.node()); },
            [&] {
              state_.throw_if_stopped();
              action(step);
            });
  }
}

// Whether all of the device's steps can be recorded, and none waits for it.
bool Replay::is_possible() const {
  return std::ranges::all_of(steps_, [](const Step& step) {
    return step.node().device == nullptr ? !step.is_guarded() : step.is_capturable();
  });
}

void Replay::forget_sizes() {
  recordings_.clear();
  runs_at_these_sizes_ = 0;
}

bool Replay::is_in_force() const {
  return runs_at_these_sizes_ > kDirectRuns && is_possible_ && failure_count_ < kMostFailures;
}

bool Replay::try_run() {
  ++run_count_;
  if (++runs_at_these_sizes_ <= kDirectRuns) return false;
  if (runs_at_these_sizes_ == kDirectRuns + 1) is_possible_ = is_possible();
  if (!is_in_force()) return false;
  context_.device().make_current();
  for_each_step([](Step& step) { step.node().device == nullptr ? step.run() : step.prepare(); });
  if (void* graph = find_or_record()) {
    context_.launch(graph);
    ++launch_count_;
  } else {
    queue_steps();
  }
  return true;
}

void Replay::queue_steps() {
  context_.open();
  for_each_step([](Step& step) {
    if (step.node().device != nullptr) step.run_on_device(true);
  });
  context_.close();
}

void* Replay::find_or_record() {
  if (std::exchange(scratch_version_, context_.scratch_version()) != scratch_version_)
    recordings_.clear();
  if (std::exchange(seed_, state_.seed) != seed_) recordings_.clear();
  for (const Recording& recording : recordings_) {
    if (recording.slot == context_.slot() &&
        std::ranges::equal(recording.locations, movable_, {}, {}, &Value::location))
      return recording.graph.get();
  }
  if (recording_count_ >= static_cast<int64_t>(kMostRecordings) + run_count_ / kRunsPerRecording)
    return nullptr;
  ++recording_count_;
  Recording recording{.slot = context_.slot()};
  try {
    recording.graph = record();
  } catch (const Error& error) {
    if (error.status() == OPD_CANCELLED) throw;
    if (++failure_count_ == kMostFailures) {
      state_.host.log(OPD_LOG_WARNING,
                      concat(state_.graph.label(), " cannot be replayed as a graph on ",
                             context_.device().name(), ": ", error.what()));
    }
    return nullptr;
  }
  recording.locations.reserve(movable_.size());
  for (const Value* value : movable_) recording.locations.push_back(value->location());
  if (recordings_.size() == kMostRecordings) recordings_.erase(recordings_.begin());
  return recordings_.emplace_back(std::move(recording)).graph.get();
}

std::shared_ptr<void> Replay::record() {
  const Device& device = context_.device();
  const opd_device_graphs& graphs = *device.graphs();
  device.call(graphs.begin, context_.stream(0).handle());
  context_.set_recording(true);
  std::exception_ptr failure;
  try {
    queue_steps();
  } catch (...) {
    failure = std::current_exception();
  }
  context_.set_recording(false);
  void* handle = nullptr;
  try {
    device.call(graphs.end, context_.stream(0).handle(), &handle);
  } catch (const Error&) {
    if (!failure) throw;
  }
  std::shared_ptr<void> graph(handle, [&graphs, user = device.kind().abi.user](void* held) {
    if (held != nullptr) graphs.destroy(user, held);
  });
  if (failure) std::rethrow_exception(failure);
  return graph;
}

}  // namespace opdock::host
