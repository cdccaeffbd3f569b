#include "host/compile/kernel_choice.hpp"

#include <algorithm>

#include "host/core/text.hpp"
#include "host/passes/kernel_lookup.hpp"

namespace opdock::host {
namespace {

void bring_constants(Host& host, Graph& graph, GraphNode& node, const KernelEntry* kernel) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!graph.values[node.inputs[i]].is_constant) continue;
    Allocator& memory = host.allocator(input_device(graph, node, kernel, i));
    node.inputs[i] = graph.constant_in(node.inputs[i], memory);
  }
}

[[noreturn]] void refuse(const Graph& graph, const GraphNode& node,
                         const std::vector<const KernelEntry*>& kernels,
                         const std::string& declined) {
  require(declined.empty(), "every kernel declined: ", declined);
  if (kernels.empty()) {
    decline("no plugin has a ", node.dispatch == Dispatch::sparse ? "sparse " : "",
            "cpu kernel for it");
  }
  // Explain by the kernel that fits furthest.
  const KernelEntry* nearest = *std::ranges::max_element(
      kernels, {}, [&](const KernelEntry* kernel) { return refused_input(graph, node, *kernel); });
  const size_t input = refused_input(graph, node, *nearest);
  require(input != kNone, "its only kernel belongs to the engine '", nearest->engine,
          "', which the net does not name");
  std::vector<std::string> signatures;
  signatures.reserve(kernels.size());
  for (const KernelEntry* kernel : kernels) signatures.push_back(kernel->signature());
  fail("the input '", node.op->inputs[input], "' is ", graph.values[node.inputs[input]].type,
       ", but should be ", joined(nearest->dtypes_of(input), " or "),
       kernels.size() > 1 ? "; the kernels take " + joined(signatures, " or ") : "");
}

}  // namespace

KernelInstance choose_kernel(Host& host, Graph& graph, GraphNode& node,
                             const NestedPlanner& plan_nested) {
  if (!node.needs_kernel()) return bring_constants(host, graph, node, nullptr), KernelInstance();
  const std::vector<const KernelEntry*> kernels = candidate_kernels(host.registry(), graph, node);
  const std::vector<ValueId> inputs = node.inputs;
  std::string declined;
  std::string declined_by_engine;  // by one that was asked for
  for (const std::string_view engine : engines_for(*node.op, graph.options)) {
    for (const KernelEntry* kernel : kernels) {
      if (kernel->engine != engine || refused_input(graph, node, *kernel) != kNone) continue;
      bring_constants(host, graph, node, kernel);
      try {
        KernelInstance created(host, graph, node, *kernel, plan_nested);
        note_engine_fallback(host.registry(), graph, node, engine, declined_by_engine);
        return created;
      } catch (const Error& error) {
        if (error.status() != OPD_UNSUPPORTED) throw;
        declined = error.what();
        if (!engine.empty()) declined_by_engine = declined;
        // It may want other sizes.
        if ((kernel->abi.flags & OPD_KERNEL_ANY_SIZE) == 0) graph.needs_fixed_sizes = true;
        node.inputs = inputs;
      }
    }
  }
  if (node.device == nullptr) refuse(graph, node, kernels, declined);
  fall_back_to_cpu(node, declined.empty() ? describe_lack(host.registry(), graph, node)
                                          : concat(kind_of(node.device), " declined ",
                                                   node.op->type, " (", declined, ")"));
  return choose_kernel(host, graph, node, plan_nested);
}

}  // namespace opdock::host
