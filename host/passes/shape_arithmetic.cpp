// Takes out of the runs what binding computes, and what is needed for its size alone.
#include <algorithm>

#include "host/passes/passes.hpp"

namespace opdock::host {
namespace {

// Steps then read it like any input. Its size never changes, so the contents stay where they are.
void lend_contents(Graph& graph, GraphValue& value) {
  const auto blob = std::make_shared<Blob>();
  blob->lend(value.type, value.abi().data);
  graph.own_blobs.push_back(blob);
  value.source = blob.get();
  value.is_read_only = true;
}

}  // namespace

void separate_shape_arithmetic(Graph& graph) {
  if (std::ranges::none_of(graph.nodes, &GraphNode::is_shape_arithmetic)) return;
  std::vector<bool> is_needed;
  is_needed.reserve(graph.values.size());
  for (const GraphValue& value : graph.values) is_needed.push_back(value.is_observed());
  std::vector<GraphNode> steps;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (node->is_shape_arithmetic) {
      for (const ValueId id : node->outputs) lend_contents(graph, graph.values[id]);
    } else if (node->has_side_effect() ||
               std::ranges::any_of(node->outputs, [&](ValueId id) { return is_needed[id]; })) {
      for (const ValueId id : node->inputs) is_needed[id] = true;
      for (const ValueId id : node->control_inputs) is_needed[id] = true;
      steps.push_back(std::move(*node));
      continue;
    }
    graph.binding_nodes.push_back(std::move(*node));
  }
  std::ranges::reverse(steps);
  std::ranges::reverse(graph.binding_nodes);
  graph.nodes = std::move(steps);
}

}  // namespace opdock::host
