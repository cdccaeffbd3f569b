// What the registry has for a node, and where its kernel wants the arguments.
#pragma once

#include "host/host.hpp"
#include "host/passes/graph.hpp"

namespace opdock::host {

// The engines to try, in order; the default one is last.
std::vector<std::string_view> engines_for(const Operator& op, const PlanOptions& options);
// For the node's device and dispatch mode, by falling priority.
std::vector<const KernelEntry*> candidate_kernels(const Registry& registry, const Graph& graph,
                                                  const GraphNode& node);
// The first input that the kernel does not accept, or kNone.
size_t refused_input(const Graph& graph, const GraphNode& node, const KernelEntry& kernel);
// Notes a fallback if the node runs on the engine `chosen` although another was asked for. The
// options' engine counts only where it has some kernel for the operator on the node's device.
// `declined` is what the kernels that were tried have said, if any were.
void note_engine_fallback(const Registry& registry, const Graph& graph, GraphNode& node,
                          std::string_view chosen, const std::string& declined);
// The same for a node that other operators have replaced. Empty if it is no fallback.
std::string describe_bypassed_engine(const Registry& registry, const Graph& graph,
                                     const GraphNode& node);

// Whether the node needs a kernel, and its device has none for its dispatch mode and dtypes.
bool lacks_kernel(const Registry& registry, const Graph& graph, const GraphNode& node);
// "cuda has no sparse kernel for Sum"
// Answers a plugin's question; see opd_expand_context.
bool device_has_kernel(const Registry& registry, const char* device, const char* type,
                       opd_dtype dtype);
std::string describe_lack(const Registry& registry, const Graph& graph, const GraphNode& node);
// Shows plugins the first engine asked for that has a kernel for the node, so that rewrites can
// tell.
void settle_engine(const Registry& registry, const Graph& graph, GraphNode& node);
void fall_back_to_cpu(GraphNode& node, const std::string& cause);

// Where a kernel, or a node that needs none, wants an argument.
Device* input_device(const Graph& graph, const GraphNode& node, const KernelEntry* kernel,
                     size_t input);
Device* output_device(const Graph& graph, const GraphNode& node, const KernelEntry* kernel,
                      size_t output);

}  // namespace opdock::host
