#include "host/run/device_executor.hpp"

#include <functional>
#include <set>

#include "host/compile/streams.hpp"
#include "host/compile/transfers.hpp"
#include "host/core/text.hpp"

namespace opdock::host {

DeviceExecutor::DeviceExecutor(RunState& state, std::deque<Step>& steps, const Schedule& schedule,
                               std::unique_ptr<Executor> order, bool may_replay)
    : state_(state), order_(std::move(order)) {
  const std::vector<StreamChoice> choices = choose_streams(state.graph, schedule);
  std::map<const Device*, DeviceContext*> context_of;
  for (Device* device : devices_of(state.graph)) {
    size_t stream_count = 1;
    for (size_t i = 0; i < steps.size(); ++i) {
      if (steps[i].node().device == device)
        stream_count = std::max(stream_count, choices[i].stream + 1);
    }
    context_of[device] = &contexts_.emplace_back(*device, stream_count);
  }
  for (size_t i = 0; i < steps.size(); ++i) {
    if (steps[i].node().device == nullptr) continue;
    std::vector<const Event*> waits;
    waits.reserve(choices[i].waits.size());
    for (const size_t earlier : choices[i].waits) waits.push_back(&steps[earlier].done());
    steps[i].place(*context_of[steps[i].node().device], choices[i].stream, std::move(waits),
                   choices[i].is_awaited);
    Transfer* transfer = steps[i].transfer();
    if (transfer == nullptr) continue;
    transfers_.push_back(transfer);
    const auto source = context_of.find(state.graph.values[steps[i].node().inputs.front()].device);
    if (source != context_of.end() && source->first != steps[i].node().device)
      transfer->watch(*source->second);
  }
  protect_state(steps);
  if (may_replay && contexts_.size() == 1 && contexts_.front().device().graphs() != nullptr) {
    replay_.emplace(state, steps, contexts_.front());
  }
}

DeviceExecutor::~DeviceExecutor() {
  if (queued_.empty()) return;
  const KeepCurrent keep(contexts_.front().device());
  contexts_.front().drain();
}

// The CPU runs ahead of the devices, so it may pass an operator that is going to fail.
void DeviceExecutor::protect_state(std::deque<Step>& steps) {
  std::set<const Device*> used;
  for (Step& step : steps) {
    used.insert(step.node().device);
    const std::vector<Value*> state = updated_state(step, state_.graph);
    if (std::ranges::all_of(state, [](const Value* value) { return UndoLog::takes(*value); })) {
      for (UndoLog& log : undo_logs_) {
        for (Value* value : state) log.watch(*value, index_of(&step.node()));
      }
      continue;
    }
    for (DeviceContext& device_context : contexts_) {
      if (used.contains(&device_context.device())) step.guard_by(device_context);
    }
    is_undoable_ = false;
  }
}

template <class Action>
void DeviceExecutor::on_each_device(const Action& action) {
  for (DeviceContext& device_context : contexts_)
    located([&] { return state_.graph.label(); }, [&] { std::invoke(action, device_context); });
}

template <class Action>
void DeviceExecutor::keeping_current(const Action& action, size_t device) {
  if (device == contexts_.size()) return action();
  const KeepCurrent keep(contexts_[device].device());
  keeping_current(action, device + 1);
}

// The CPU's state ends as it would if every step ran there: what precedes the failure stays done.
template <class Action>
void DeviceExecutor::undoing_on_failure(size_t slot, const Action& action) {
  keeping_current([&] {
    try {
      action();
    } catch (...) {
      for (DeviceContext& device_context : contexts_) device_context.drain();
      const std::optional<DeviceFault> fault = find_fault(slot);
      if (!is_in_order_ || fault) undo_logs_[slot].restore_from(fault ? index_of(fault->node) : 0);
      if (fault) throw Error(fault->message);  // what else went wrong may have followed from it
      throw;
    }
  });
}

// 0 for a node of a nested net.
size_t DeviceExecutor::index_of(const GraphNode* node) const {
  const std::vector<GraphNode>& nodes = state_.graph.nodes;
  const auto found = std::ranges::find(nodes, node, [](const GraphNode& each) { return &each; });
  return found == nodes.end() ? 0 : static_cast<size_t>(found - nodes.begin());
}

void DeviceExecutor::start(size_t slot, Trace* trace) {
  is_in_order_ = false;
  on_each_device([&](DeviceContext& each) { each.start(state_.run_number, slot); });
  if (trace == nullptr && replay_ && replay_->try_run()) return;
  on_each_device(&DeviceContext::open);
  is_in_order_ = true;
  order_->run(trace);
  is_in_order_ = false;
  on_each_device(&DeviceContext::close);
}

void DeviceExecutor::run(Trace* trace) {
  undo_logs_[0].save();
  undoing_on_failure(0, [&] {
    start(0, trace);
    on_each_device(&DeviceContext::finish);
    require(!find_fault(0), "a kernel has flagged a fault");
  });
  for (Transfer* transfer : transfers_) transfer->complete(0);
}

void DeviceExecutor::queue() {
  const size_t slot = queued_.empty() ? 0 : (queued_.back() + 1) % kRunSlots;
  undo_logs_[slot].save();
  try {
    undoing_on_failure(slot, [&] {
      start(slot, nullptr);
      on_each_device(&DeviceContext::mark_end);
    });
  } catch (...) {
    undo_logs_[slot].restore_from(0);  // a fault is the earlier run's
    throw;
  }
  queued_.push_back(slot);
}

void DeviceExecutor::complete() {
  std::deque<size_t> behind = std::exchange(queued_, {});
  const size_t slot = behind.front();
  behind.pop_front();
  undoing_on_failure(slot, [&] {
    on_each_device(
        [&](DeviceContext& each) { behind.empty() ? each.finish() : each.await_end(slot); });
    if (!find_fault(slot)) return;
    for (const size_t later : behind) undo_logs_[later].restore_from(0);
    fail("a kernel has flagged a fault");
  });
  queued_ = std::move(behind);
  for (Transfer* transfer : transfers_) transfer->complete(slot);
}

std::optional<DeviceFault> DeviceExecutor::find_fault(size_t slot) const {
  for (const DeviceContext& device_context : contexts_) {
    if (std::optional<DeviceFault> fault = device_context.fault(state_.graph, slot)) return fault;
  }
  return std::nullopt;
}

}  // namespace opdock::host
