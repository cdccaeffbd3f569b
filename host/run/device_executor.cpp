#include "host/run/device_executor.hpp"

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
  if (may_replay && contexts_.size() == 1 && contexts_.front().device().graphs() != nullptr) {
    replay_.emplace(state, steps, contexts_.front());
  }
}

void DeviceExecutor::run(Trace* trace) {
  const auto on_each_device = [&](void (DeviceContext::*action)()) {
    for (DeviceContext& device_context : contexts_)
      located([&] { return state_.graph.label(); }, [&] { (device_context.*action)(); });
  };
  for (DeviceContext& device_context : contexts_) device_context.set_run_number(state_.run_number);
  try {
    if (trace != nullptr || !replay_ || !replay_->try_run()) {
      on_each_device(&DeviceContext::open);
      order_->run(trace);
      on_each_device(&DeviceContext::close);
    }
    on_each_device(&DeviceContext::finish);
  } catch (...) {
    for (DeviceContext& device_context : contexts_) device_context.drain();
    throw_if_faulted();  // what else went wrong may have followed from it
    throw;
  }
  throw_if_faulted();
  for (Transfer* transfer : transfers_) transfer->complete();
}

void DeviceExecutor::throw_if_faulted() const {
  for (const DeviceContext& device_context : contexts_) {
    if (const std::optional<std::string> message = device_context.fault(state_.graph))
      throw Error(*message);
  }
}

}  // namespace opdock::host
