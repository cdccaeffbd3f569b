#include "host/run/shape_steps.hpp"

namespace opdock::host {

ShapeSteps::ShapeSteps(RunState& state, CompiledGraph& compiled)
    : state_(state), compiled_(compiled), entries_(compiled.binding_kernels.size()) {
  Graph& graph = compiled.graph;
  for (size_t index = 0; index < entries_.size(); ++index) {
    if (compiled.binding_kernels[index].entry() == nullptr) continue;
    const GraphNode& node = graph.binding_nodes[index];
    Entry& entry = *(entries_[index] = std::make_unique<Entry>());
    entry.arguments.reserve(node.inputs.size() + node.outputs.size());
    const auto add = [&](ValueId id) {
      return &entry.arguments.emplace_back(&graph.values[id], Value()).second;
    };
    std::vector<const Value*> inputs;
    std::vector<StepOutput> outputs;
    inputs.reserve(node.inputs.size());
    for (const ValueId id : node.inputs)
      inputs.push_back(graph.values[id].is_constant ? &graph.values[id].source->value() : add(id));
    for (size_t o = 0; o < node.outputs.size(); ++o) {
      const bool is_written = !node.output_slot(o).is(OPD_SLOT_VIEW | OPD_SLOT_INFERRED);
      outputs.push_back(
          {add(node.outputs[o]), is_written ? Source::fresh : Source::absent, kNone, true, true});
    }
    entry.step.emplace(state, node, compiled.binding_kernels[index], std::move(inputs),
                       std::move(outputs));
  }
}

void ShapeSteps::run(size_t index, const NestedPlanner& plan_nested) {
  Entry& entry = *entries_[index];
  for (auto& [planned, value] : entry.arguments) {
    value.describe(planned->type);
    value.borrow({nullptr, planned->abi().data});
  }
  if (KernelInstance& kernel = compiled_.binding_kernels[index]; kernel.depends_on_sizes()) {
    kernel.bind(state_.host, compiled_.graph, entry.step->node(), plan_nested);
    entry.step->refresh();
  }
  entry.step->run();
}

}  // namespace opdock::host
