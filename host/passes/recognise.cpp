#include "host/passes/recognise.hpp"

#include <algorithm>
#include <unordered_set>

#include "host/passes/given_fill.hpp"
#include "host/passes/scopes.hpp"

namespace opdock::host {
namespace {

// Larger blobs stay out of the net, whose attributes would have to hold what is folded from them.
void copy_types(Workspace& workspace, const GradientRequest& request, Workspace& types) {
  constexpr int64_t kLargestConstant = 256;
  for (const std::string& name : workspace.names()) {
    Blob& blob = workspace.at(name);
    const ValueType& type = blob.value().type();
    if (blob.is_frozen() && type.is_dense() && type.byte_size() <= kLargestConstant &&
        std::ranges::count(request.inputs, name) == 0) {
      types.link(name, blob);
    } else {
      types.create(name).edit().describe(type);
    }
  }
}

// Values from `own` on were made by passes, and get new names. Nothing if a node would then read
// another version of a blob than it does in the graph.
std::optional<Net> net_of(const Graph& graph, ValueId own, const Registry& registry) {
  std::unordered_set<std::string> taken;
  for (ValueId id = 0; id < own; ++id) taken.insert(graph.values[id].name);
  const auto name_of = [&](ValueId id) {
    if (id == graph.absent_value) return std::string();
    if (id < own) return graph.values[id].name;
    std::string name = concat("recognised_", id);
    while (taken.contains(name)) name += '_';
    return name;
  };
  Net net = *graph.net;
  net.operators.clear();
  std::unordered_map<std::string, ValueId> current;
  const auto provide = [&](ValueId id) {
    const GraphValue& value = graph.values[id];
    const auto [version, is_new] = current.emplace(name_of(id), id);
    if (is_new && value.is_constant && !value.is_external && !value.is_absent()) {
      net.operators.push_back(
          given_fill(registry, version->first, value.source->value().tensor(), value.type.dtype));
    }
    return version->second == id;
  };
  for (const GraphNode& node : graph.nodes) {
    if (!std::ranges::all_of(node.inputs, provide) || !node.control_inputs.empty()) return {};
    Operator op = *node.op;
    std::ranges::transform(node.inputs, op.inputs.begin(), name_of);
    std::ranges::transform(node.outputs, op.outputs.begin(), name_of);
    for (size_t o = 0; o < op.outputs.size(); ++o) current[op.outputs[o]] = node.outputs[o];
    net.operators.push_back(std::move(op));
  }
  return net;
}

}  // namespace

Net recognise(const Net& net, Host& host, Workspace& workspace, const GradientRequest& request,
              Evaluator evaluate, std::vector<std::string> disabled_rewrites) {
  Workspace types;
  copy_types(workspace, request, types);
  PlanOptions options{.fetches = net.default_outputs(), .device = "cpu"};
  options.disabled_rewrites = std::move(disabled_rewrites);
  options.fetches.insert(options.fetches.end(), request.losses.begin(), request.losses.end());
  options.fetches.insert(options.fetches.end(), request.inputs.begin(), request.inputs.end());
  for (const auto& seed : request.seeds) options.fetches.push_back(seed.first);
  Graph graph = open_graph({std::shared_ptr<const Net>(), &net}, host, types, options, evaluate);
  const ValueId own = graph.values.size();
  infer(graph, host, {.folds = true, .serves_all_inputs = true, .precedes_gradients = true});
  prune(graph);
  rewrite_before_gradients(graph, host);
  if (graph.needs_fixed_sizes) return net;
  return net_of(graph, own, host.registry()).value_or(net);
}

}  // namespace opdock::host
