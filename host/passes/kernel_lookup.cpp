#include "host/passes/kernel_lookup.hpp"

#include <algorithm>

#include "host/core/text.hpp"

namespace opdock::host {
namespace {

bool has_bit(uint64_t mask, size_t index) { return index < 64 && (mask >> index & 1U) != 0; }

// For any dispatch mode and any dtypes.
std::vector<const KernelEntry*> kernels_of_engine(const Registry& registry, const GraphNode& node,
                                                  std::string_view engine) {
  std::vector<const KernelEntry*> kernels = registry.kernels_for(*node.definition);
  std::erase_if(kernels, [&](const KernelEntry* kernel) {
    return engine.empty() || kernel->engine != engine || kernel->device != kind_of(node.device);
  });
  return kernels;
}

std::string describe_dtypes(const Graph& graph, const GraphNode& node) {
  std::vector<DType> dtypes;
  dtypes.reserve(node.inputs.size());
  for (const ValueId id : node.inputs) dtypes.push_back(graph.values[id].type.dtype);
  return "(" + joined(dtypes) + ")";
}

// Why none of an engine's kernels for the operator takes the node.
std::string describe_misfit(const Graph& graph, const GraphNode& node,
                            const std::vector<const KernelEntry*>& kernels) {
  if (kernels.empty()) return "has no kernel for it";
  const bool is_sparse = node.dispatch == Dispatch::sparse;
  std::vector<std::string> signatures;
  for (const KernelEntry* kernel : kernels) {
    if ((kernel->abi.dispatch == OPD_DISPATCH_SPARSE) == is_sparse)
      signatures.push_back(kernel->signature());
  }
  if (signatures.empty())
    return concat("has no ", is_sparse ? "sparse" : "dense", " kernel for it");
  return concat("takes ", joined(signatures, " or "), ", not ", describe_dtypes(graph, node));
}

}  // namespace

std::vector<std::string_view> engines_for(const Operator& op, const PlanOptions& options) {
  std::vector<std::string_view> engines;
  for (std::string_view list : {std::string_view(options.engine), std::string_view(op.engine)}) {
    while (!list.empty()) {
      const std::string_view engine = list.substr(0, list.find(','));
      list.remove_prefix(std::min(engine.size() + 1, list.size()));
      if (!engine.empty()) engines.push_back(engine);
    }
  }
  engines.emplace_back();
  return engines;
}

std::vector<const KernelEntry*> candidate_kernels(const Registry& registry, const Graph& graph,
                                                  const GraphNode& node) {
  const opd_dispatch dispatch =
      node.dispatch == Dispatch::sparse ? OPD_DISPATCH_SPARSE : OPD_DISPATCH_DENSE;
  std::vector<const KernelEntry*> kernels = registry.kernels_for(*node.definition);
  std::erase_if(kernels, [&](const KernelEntry* kernel) {
    return kernel->device != kind_of(node.device) || kernel->abi.dispatch != dispatch ||
           std::ranges::count(graph.options.disabled_kernels, kernel) > 0;
  });
  return kernels;
}

void note_engine_fallback(const Registry& registry, const Graph& graph, GraphNode& node,
                          std::string_view chosen, const std::string& declined) {
  const std::string& preferred = graph.options.engine;
  const bool is_passed_over = !preferred.empty() && chosen != preferred &&
                              !kernels_of_engine(registry, node, preferred).empty();
  if (!is_passed_over && (!chosen.empty() || node.op->engine.empty())) return;
  const std::string& asked = is_passed_over ? preferred : node.op->engine;
  node.add_fallback(concat(
      node.op->type, " runs on ",
      chosen.empty() ? "the default engine" : concat("the engine '", chosen, "'"), ", as '", asked,
      "' ",
      declined.empty() ? describe_misfit(graph, node, kernels_of_engine(registry, node, asked))
                       : "declined: " + declined));
}

std::string describe_bypassed_engine(const Registry& registry, const Graph& graph,
                                     const GraphNode& node) {
  if (node.op->engine.empty() && graph.options.engine.empty()) return "";
  for (const std::string_view engine : engines_for(*node.op, graph.options)) {
    if (kernels_of_engine(registry, node, engine).empty()) continue;
    return concat(node.op->type, " on ", describe_dtypes(graph, node),
                  " is expanded into other operators, so the kernel of '", engine,
                  "' does not run");
  }
  return "";
}

size_t refused_input(const Graph& graph, const GraphNode& node, const KernelEntry& kernel) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const GraphValue& input = graph.values[node.inputs[i]];
    const DType dtype = input.type.kind == OPD_TENSOR ? input.type.dtype : DType::none;
    if (!input.is_absent() && !kernel.accepts(i, dtype)) return i;
  }
  return kNone;
}

bool lacks_kernel(const Registry& registry, const Graph& graph, const GraphNode& node) {
  return node.needs_kernel() &&
         std::ranges::none_of(candidate_kernels(registry, graph, node),
                              [&](const KernelEntry* kernel) {
                                return refused_input(graph, node, *kernel) == kNone;
                              });
}

bool device_has_kernel(const Registry& registry, const char* device, const char* type,
                       opd_dtype dtype) {
  const OperatorEntry* definition = registry.find(OperatorKey::parse(text_or_empty(type)));
  return definition != nullptr &&
         std::ranges::any_of(registry.kernels_for(*definition), [&](const KernelEntry* kernel) {
           return kernel->device == text_or_empty(device) && kernel->engine.empty() &&
                  kernel->abi.dispatch == OPD_DISPATCH_DENSE &&
                  kernel->accepts(0, static_cast<DType>(dtype));
         });
}

std::string describe_lack(const Registry& registry, const Graph& graph, const GraphNode& node) {
  const bool is_sparse =
      node.dispatch == Dispatch::sparse || node.dispatch == Dispatch::unsupported;
  return concat(
      kind_of(node.device), " has no ", is_sparse ? "sparse " : "", "kernel for ", node.op->type,
      candidate_kernels(registry, graph, node).empty() ? ""
                                                       : " on " + describe_dtypes(graph, node));
}

void settle_engine(const Registry& registry, const Graph& graph, GraphNode& node) {
  if ((node.op->engine.empty() && graph.options.engine.empty()) || !node.needs_kernel()) return;
  const std::vector<const KernelEntry*> kernels = candidate_kernels(registry, graph, node);
  for (const std::string_view engine : engines_for(*node.op, graph.options)) {
    const auto found = std::ranges::find(kernels, engine, &KernelEntry::engine);
    if (found != kernels.end() && !engine.empty())
      return node.view->set_engine((*found)->engine.c_str());
  }
  node.view->set_engine("");
  note_engine_fallback(registry, graph, node, "", "");
}

void fall_back_to_cpu(GraphNode& node, const std::string& cause) {
  if (!node.definition->is(OPD_OPERATOR_FROM_CPU))
    node.add_fallback(cause + ", so it runs on the CPU");
  node.place_on(nullptr);
}

Device* input_device(const Graph& graph, const GraphNode& node, const KernelEntry* kernel,
                     size_t input) {
  const GraphValue& value = graph.values[node.inputs[input]];
  if (node.input_slot(input).is(OPD_SLOT_READ_BY_INFERENCE) || value.type.kind == OPD_OBJECT ||
      value.is_absent())
    return nullptr;
  if (!node.reads_elements(input)) return value.device;
  // A view stays with its input, but a constant is moved once rather than its view in every run.
  if (kernel == nullptr) return value.is_constant ? node.device : value.device;
  if (has_bit(kernel->abi.cpu_inputs, input)) return nullptr;
  const bool may_stay = node.input_slot(input).is(OPD_SLOT_ANY_DEVICE) &&
                        std::string_view(kind_of(value.device)) == kind_of(node.device);
  return may_stay ? value.device : node.device;
}

Device* output_device(const Graph& graph, const GraphNode& node, const KernelEntry* kernel,
                      size_t output) {
  const Slot& slot = node.output_slot(output);
  if (slot.is(OPD_SLOT_VIEW)) return graph.values[node.inputs[0]].device;
  if (slot.is(OPD_SLOT_INFERRED) || graph.values[node.outputs[output]].type.kind == OPD_OBJECT)
    return nullptr;
  if (!slot.is(OPD_SLOT_ANY_DEVICE)) return node.device;
  const std::vector<std::string>& names = node.op->inputs;
  const std::string& name = node.op->outputs[output];
  const auto namesake = std::ranges::find(names, name);
  const bool is_positional =
      namesake == names.end() || (output < names.size() && names[output] == name);
  const size_t input = is_positional ? output : static_cast<size_t>(namesake - names.begin());
  return input < names.size() ? input_device(graph, node, kernel, input) : node.device;
}

}  // namespace opdock::host
