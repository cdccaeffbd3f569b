#include "parameters.hpp"

#include <unordered_map>
#include <unordered_set>

namespace opdock::onnx {
namespace {

using ParameterNames = std::unordered_map<Text, Text>;  // by placeholder

// From lines such as "p_norm_weight: PARAMETER target='norm.weight'".
ParameterNames parameters_in(Text signature) {
  constexpr Text kTarget = " target='";
  ParameterNames names;
  while (!signature.empty()) {
    const Text line = signature.substr(0, signature.find('\n'));
    signature.remove_prefix(std::min(line.size() + 1, signature.size()));
    const size_t target = line.find(kTarget);
    if (target == Text::npos) continue;
    const Text name = line.substr(target + kTarget.size());
    names[line.substr(0, line.find(':'))] = name.substr(0, name.find('\''));
  }
  return names;
}

// In the order of a call such as "...(args = (%x, [6], %p_norm_weight, %p_norm_bias), ...".
std::vector<Text> parameters_read_by(Text call, const ParameterNames& names) {
  std::vector<Text> read;
  for (size_t at = call.find('%'); at != Text::npos; at = call.find('%', at + 1)) {
    const auto found =
        names.find(call.substr(at + 1, call.find_first_of(",)] %", at + 1) - at - 1));
    if (found != names.end()) read.push_back(found->second);
  }
  return read;
}

class Restoration {
 public:
  explicit Restoration(GraphProto& graph)
      : graph_(graph), names_(parameters_in(graph.torch_signature)) {
    for (const TensorProto& tensor : graph.initializers) stored_.insert(tensor.name);
    for (const auto& [placeholder, name] : names_) {
      if (stored_.contains(name)) owners_[name] = name;
    }
    for (const ValueInfoProto& input : graph.inputs) taken_.insert(input.name);
    for (const NodeProto& node : graph.nodes)
      taken_.insert(node.outputs.begin(), node.outputs.end());
  }

  void run() {
    for (NodeProto& node : graph_.nodes) visit(node);
    graph_.nodes.insert(graph_.nodes.begin(), copies_.begin(), copies_.end());
  }

 private:
  void visit(NodeProto& node) {
    const std::vector<Text> read = parameters_read_by(node.torch_call, names_);
    std::vector<Text*> constants;
    for (Text& input : node.inputs) {
      if (stored_.contains(input)) constants.push_back(&input);
    }
    // A linear layer on more than two axes is a product with a transposed matrix, and then a sum.
    if (node.torch_call.find("aten.linear.") != Text::npos && read.size() == 2 &&
        constants.size() == 1 && (node.type == "MatMul" || node.type == "Add"))
      return assign(*constants[0], read[node.type == "Add" ? 1 : 0]);
    if (node.type != "MatMul") {
      std::erase_if(constants, [&](const Text* name) { return !owners_.contains(*name); });
    }
    if (constants.size() != read.size()) return;
    for (size_t i = 0; i < read.size(); ++i) assign(*constants[i], read[i]);
  }

  void assign(Text& input, Text parameter) {
    if (owners_.try_emplace(input, parameter).first->second == parameter ||
        stored_.contains(parameter) || taken_.contains(parameter))
      return;
    const auto [source, is_new] = sources_.try_emplace(parameter, input);
    if (is_new)
      copies_.push_back(
          {.type = "Identity", .inputs = {input}, .outputs = {parameter}, .names_parameter = true});
    if (source->second == input) input = parameter;
  }

  GraphProto& graph_;
  ParameterNames names_;
  std::unordered_set<Text> stored_;
  std::unordered_set<Text> taken_;          // by inputs and nodes
  std::unordered_map<Text, Text> owners_;   // the parameter that a stored tensor stands for
  std::unordered_map<Text, Text> sources_;  // the stored tensor of a restored parameter
  std::vector<NodeProto> copies_;
};

}  // namespace

void restore_parameters(GraphProto& graph) {
  if (!graph.torch_signature.empty()) Restoration(graph).run();
}

}  // namespace opdock::onnx
