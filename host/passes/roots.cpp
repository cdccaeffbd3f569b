// What a plan must compute, and what it reads from the workspace.
#include <algorithm>
#include <unordered_set>

#include "host/core/text.hpp"
#include "host/passes/passes.hpp"

namespace opdock::host {

void mark_roots(Graph& graph, Workspace& workspace, const PlanOptions& options) {
  for (GraphValue& value : graph.values) {
    value.is_stored = value.is_final && !value.is_external && !workspace.is_read_only(value.name) &&
                      (options.store_all || workspace.find(value.name) != nullptr);
  }
  for (const std::string& name : options.fetches) {
    const auto found = graph.final_values.find(name);
    if (found != graph.final_values.end()) {
      graph.values[found->second].is_fetched = true;
    } else if (workspace.find(name) != nullptr) {
      const ValueId id = graph.add_value(name);
      graph.values[id].is_external = graph.values[id].is_fetched = true;
      graph.final_values.emplace(graph.values[id].name, id);
    } else {
      std::vector<std::string> names = workspace.names();
      for (const GraphValue& value : graph.values) {
        if (value.is_final) names.push_back(value.name);
      }
      fail(graph.label(), " has no blob '", name, "'", suggestion(name, names));
    }
  }
}

void prune(Graph& graph) {
  std::vector<bool> is_needed;
  is_needed.reserve(graph.values.size());
  for (const GraphValue& value : graph.values)
    is_needed.push_back(value.is_observed() || value.is_assumed);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!node->has_side_effect() &&
        std::ranges::none_of(node->outputs, [&](ValueId id) { return is_needed[id]; })) {
      node->op = nullptr;
      continue;
    }
    for (const ValueId id : node->inputs) is_needed[id] = true;
    for (const ValueId id : node->control_inputs) is_needed[id] = true;
  }
  std::erase_if(graph.nodes, [](const GraphNode& node) { return node.op == nullptr; });
}

void find_inputs(Graph& graph, Workspace& workspace, const PlanOptions& options) {
  constexpr size_t kMostListed = 20;
  const std::unordered_set<std::string_view> variable(options.variable_inputs.begin(),
                                                      options.variable_inputs.end());
  std::unordered_set<ValueId> missing;
  std::string list;
  const auto find = [&](ValueId id, const GraphNode* reader) {
    GraphValue& value = graph.values[id];
    if (!value.is_external || value.source != nullptr) return;
    Blob* blob = workspace.find(value.name);
    if (blob == nullptr || blob->value().type().kind == OPD_ABSENT) {
      if (!missing.insert(id).second || missing.size() > kMostListed) return;
      list += concat("\n  '", value.name, "'",
                     reader != nullptr ? concat(", read by operator ", reader->position, " (",
                                                reader->op->type, ")")
                                       : "",
                     suggestion(value.name, workspace.names()));
      return;
    }
    value.source = blob;
    value.type = blob->value().type();
    value.device = blob->value().device();
    value.is_read_only = workspace.is_read_only(value.name);
    if (options.hides_sizes && variable.contains(value.name)) {
      value.type.shape = Shape::filled(value.type.shape.rank(), kUnknown);
    } else {
      value.is_constant = blob->is_frozen() && (value.is_final || value.is_read_only);
      if (value.is_constant) value.origin = blob;
    }
  };
  for (const GraphNode& node : graph.nodes) {
    for (const ValueId id : node.inputs) find(id, &node);
    for (const ValueId id : node.control_inputs) find(id, &node);
  }
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    if (graph.values[id].is_fetched) find(id, nullptr);
  }
  if (missing.empty()) return;
  fail(graph.label(), " has ", missing.size(),
       missing.size() == 1 ? " missing input" : " missing inputs",
       ", neither fed nor written before use:", list,
       missing.size() > kMostListed ? "\n  ..." : "");
}

}  // namespace opdock::host
