#include "host/compile/compile.hpp"

#include "host/compile/kernel_choice.hpp"
#include "host/compile/transfers.hpp"
#include "host/core/text.hpp"
#include "host/passes/kernel_lookup.hpp"

namespace opdock::host {
namespace {

NetType net_type_of(const Net& net, const PlanOptions& options) {
  if (options.net_type) return *options.net_type;
  // Caffe2 has several names for executors of each kind.
  const bool is_dag =
      net.type.ends_with("dag") || net.type.starts_with("async_") || net.type == "parallel";
  return is_dag ? NetType::dag : NetType::simple;
}

// Caffe2 ignores a NetDef's undeclared attributes too, but one that is nearly a declared one is
// probably meant as that.
void warn_of_misspellings(const Graph& graph, Host& host) {
  std::set<std::pair<const OperatorEntry*, std::string_view>> seen;
  for (const GraphNode& node : graph.nodes) {
    if (node.op->is_gradient) continue;  // it has its forward operator's
    for (const Attribute& attribute : node.op->attributes) {
      if (node.definition->find_attribute(attribute.name) != nullptr ||
          !seen.emplace(node.definition, attribute.name).second) {
        continue;
      }
      std::vector<std::string> names;
      for (const AttributeSpec& spec : node.definition->attributes) {
        if (std::abs(std::ssize(spec.name) - std::ssize(attribute.name)) <= 1) {
          names.push_back(spec.name);
        }
      }
      const std::string near = suggestion(attribute.name, names);
      if (near.empty()) continue;
      const std::string message =
          concat(node.op->type, " ignores the attribute '", attribute.name, "'", near);
      host.warn_once(message, concat(graph.label(node), ": ", message));
    }
  }
}

void apply_fallback_policy(const Graph& graph, const GraphNode& node, Host& host) {
  if (node.fallback.empty()) return;
  report_fallback(host, graph.options.fallback, graph.label(node), node.fallback);
}

}  // namespace

void report_fallback(Host& host, FallbackPolicy policy, const std::string& place,
                     const std::string& fallback) {
  if (policy == FallbackPolicy::fail)
    decline(place, ": the fallback policy is 'fail', and this is one: ", fallback);
  if (policy == FallbackPolicy::warn) host.warn_once(fallback, concat(place, ": ", fallback));
}

CompiledGraph::CompiledGraph(Graph analysed, Host& host, const NestedPlanner& plan_nested)
    : graph(std::move(analysed)), net_type(net_type_of(*graph.net, graph.options)) {
  host.registry().require_engine(graph.options.engine);
  warn_of_misspellings(graph, host);
  choose_kernels(host, plan_nested);
  insert_transfers(graph, kernels, host, graph.options);
  const std::vector<Device*> devices = devices_of(graph);
  for (const Device* device : devices) pin(device->kind().plugin);

  rules.reuse = graph.options.reuse_memory;
  // Streams work side by side even where one thread feeds them.
  rules.is_parallel = net_type == NetType::dag && (host.pool().size() > 1 || !devices.empty());
  for (const KernelInstance& kernel : kernels)
    rules.skips_unread_outputs.push_back(kernel.skips_unread_outputs());
  share_again();
}

void CompiledGraph::choose_kernels(Host& host, const NestedPlanner& plan_nested) {
  const auto choose = [&](GraphNode& node) {
    KernelInstance kernel = located([&] { return graph.label(node); },
                                    [&] { return choose_kernel(host, graph, node, plan_nested); });
    if (kernel.entry() != nullptr) pin(kernel.entry()->plugin);
    return kernel;
  };
  for (const GraphNode& node : graph.replaced_fallbacks) apply_fallback_policy(graph, node, host);
  for (GraphNode& node : graph.binding_nodes) {
    pin(node.definition->plugin);
    binding_kernels.push_back(node.is_shape_arithmetic ? choose(node) : KernelInstance());
  }
  kernels.reserve(graph.nodes.size());
  for (GraphNode& node : graph.nodes) {
    pin(node.definition->plugin);
    const KernelEntry* entry = kernels.emplace_back(choose(node)).entry();
    // Later kernels may want to know where their inputs will be.
    for (size_t o = 0; o < node.outputs.size(); ++o)
      graph.values[node.outputs[o]].device = output_device(graph, node, entry, o);
    apply_fallback_policy(graph, node, host);
  }
}

void CompiledGraph::pin(Plugin* plugin) {
  if (!pins.contains(plugin)) pins[plugin] = plugin->pin(graph.label());
}

bool CompiledGraph::are_equal(const ValuePair& pair) const {
  return graph.values[pair.first].type.shape == graph.values[pair.second].type.shape;
}

bool CompiledGraph::sharing_holds() const {
  const auto is_equal = [&](const ValuePair& pair) { return are_equal(pair); };
  return std::ranges::all_of(sharing.equal_shapes, is_equal) &&
         std::ranges::none_of(sharing.resized_blobs, is_equal);
}

void CompiledGraph::share_again() {
  for (const ValuePair& pair : sharing.equal_shapes) {
    // A blob that has grown is updated in place again afterwards.
    if (!are_equal(pair) && graph.values[pair.first].source == nullptr)
      rules.unequal_shapes.insert(pair);
  }
  sharing = share_memory(graph, rules);
  schedule = rules.is_parallel ? Schedule(graph, sharing) : Schedule(graph.nodes.size());
}

}  // namespace opdock::host
