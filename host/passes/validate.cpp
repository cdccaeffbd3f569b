#include <map>

#include "host/core/limits.hpp"
#include "host/core/text.hpp"
#include "host/passes/passes.hpp"
#include "host/passes/scopes.hpp"

namespace opdock::host {
namespace {

void count_unknown(const Net& net, const Registry& registry, std::map<std::string, size_t>& uses) {
  for (const Operator& op : net.operators) {
    const OperatorKey key = OperatorKey::of(op);
    if (registry.find(key) == nullptr) {
      ++uses[key.version == 0 ? key.name : concat(key.name, "@", key.version)];
    }
    for (const Attribute& attribute : op.attributes) {
      for (const Net& inner : attribute.nets) count_unknown(inner, registry, uses);
    }
  }
}

void refuse_unknown_operators(const Graph& graph, const Registry& registry) {
  constexpr size_t kMostSuggestions = 200;
  std::map<std::string, size_t> uses;
  count_unknown(*graph.net, registry, uses);
  if (uses.empty()) return;
  const std::vector<std::string> known = registry.operator_names();
  std::string list;
  size_t listed = 0;
  for (const auto& [name, count] : uses) {
    list += concat("\n  '", name, "'", count > 1 ? concat(", ", count, " times") : "",
                   ++listed <= kMostSuggestions ? suggestion(name, known) : "");
  }
  fail(graph.label(), " uses ", uses.size(),
       uses.size() == 1 ? " unknown operator" : " unknown operators",
       ", which no loaded plugin defines:", list, "\nA plugin that has ",
       uses.size() == 1 ? "it" : "them", " can be loaded with --plugin, or from the program.");
}

ValueId read(Graph& graph, const std::string& name) {
  if (name.empty()) return graph.absent();
  const auto found = graph.final_values.find(name);
  if (found != graph.final_values.end()) return found->second;
  const ValueId id = graph.add_value(name);
  graph.values[id].is_external = true;
  graph.final_values.emplace(graph.values[id].name, id);
  return id;
}

ValueId write(Graph& graph, const std::string& name) {
  const ValueId id = graph.add_value(name);
  const auto [entry, is_new] = graph.final_values.emplace(graph.values[id].name, id);
  if (!is_new) graph.values[std::exchange(entry->second, id)].is_final = false;
  return id;
}

}  // namespace

Graph validate(std::shared_ptr<const Net> net, const Registry& registry) {
  Graph graph{std::move(net)};
  const std::vector<Operator>& operators = graph.net->operators;
  require(std::ssize(operators) <= kMaxOperatorsPerNet, "the net has ", operators.size(),
          " operators, and the limit is ", kMaxOperatorsPerNet);
  refuse_unknown_operators(graph, registry);

  graph.nodes.reserve(operators.size());
  graph.final_values.reserve(operators.size());
  for (size_t position = 0; position < operators.size(); ++position) {
    const std::shared_ptr<const Operator> op(graph.net, &operators[position]);
    GraphNode node =
        located([&] { return graph.label({.op = op, .position = position}); },
                [&] { return make_node(op, *registry.find(OperatorKey::of(*op)), position); });
    node.contains_side_effect = contains_side_effect(*op, registry);
    for (const std::string& name : op->inputs) node.inputs.push_back(read(graph, name));
    for (const std::string& name : op->control_inputs) {
      node.control_inputs.push_back(read(graph, name));
    }
    for (const std::string& name : op->outputs) node.outputs.push_back(write(graph, name));
    graph.nodes.push_back(std::move(node));
  }
  return graph;
}

}  // namespace opdock::host
