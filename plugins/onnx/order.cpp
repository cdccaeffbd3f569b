#include "order.hpp"

#include <unordered_map>
#include <unordered_set>

namespace opdock::onnx {
namespace {

void add_reads(const NodeProto& node, std::vector<Text>& names) {
  names.insert(names.end(), node.inputs.begin(), node.inputs.end());
  for (const AttributeProto& attribute : node.attributes) {
    if (attribute.graph == nullptr) continue;
    std::vector<Text> read;
    std::unordered_set<Text> own;
    for (const ValueInfoProto& input : attribute.graph->inputs) own.insert(input.name);
    for (const ValueInfoProto& output : attribute.graph->outputs) read.push_back(output.name);
    for (const TensorProto& initializer : attribute.graph->initializers)
      own.insert(initializer.name);
    for (const NodeProto& inner : attribute.graph->nodes) {
      add_reads(inner, read);
      own.insert(inner.outputs.begin(), inner.outputs.end());
    }
    std::ranges::copy_if(read, std::back_inserter(names),
                         [&](Text name) { return !own.contains(name); });
  }
}

}  // namespace

std::string describe(const NodeProto& node) {
  if (!node.name.empty()) return concat("the node '", node.name, "' (", node.type, ")");
  return concat("the ", node.type, " node",
                node.outputs.empty() ? "" : concat(" that gives '", node.outputs.front(), "'"));
}

std::vector<const NodeProto*> running_order(const GraphProto& graph) {
  std::unordered_map<Text, size_t> writers;
  writers.reserve(graph.nodes.size());
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const Text name : graph.nodes[index].outputs) {
      require(name.empty() || writers.emplace(name, index).second, "'", name,
              "' is written twice, and a graph may write a value only once");
    }
  }
  enum class State : uint8_t { waiting, open, done };
  std::vector<State> states(graph.nodes.size());
  std::vector<const NodeProto*> order;
  std::vector<std::pair<size_t, std::vector<Text>>> path;  // open nodes, and what each still needs
  const auto open = [&](size_t index) {
    states[index] = State::open;
    add_reads(graph.nodes[index], path.emplace_back(index, std::vector<Text>()).second);
  };
  for (size_t first = 0; first < graph.nodes.size(); ++first) {
    if (states[first] == State::waiting) open(first);
    while (!path.empty()) {
      auto& [index, needed] = path.back();
      if (needed.empty()) {
        states[index] = State::done;
        order.push_back(&graph.nodes[index]);
        path.pop_back();
        continue;
      }
      const auto writer = writers.find(needed.back());
      needed.pop_back();
      if (writer == writers.end() || states[writer->second] == State::done) continue;
      if (states[writer->second] == State::open)
        fail("the graph has a cycle: ", describe(graph.nodes[index]), " reads '", writer->first,
             "', which depends on its own result");
      open(writer->second);
    }
  }
  return order;
}

}  // namespace opdock::onnx
