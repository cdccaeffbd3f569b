#include "host/passes/kernel_choice.hpp"

#include <algorithm>

#include "host/core/text.hpp"
#include "host/registry/abi_struct.hpp"

namespace opdock::host {
namespace {

// The engines to try, in order; the default one is last.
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

bool needs_kernel(const GraphNode& node) {
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (!node.output_slot(i).is(OPD_SLOT_VIEW | OPD_SLOT_INFERRED)) return true;
  }
  return node.has_side_effect();
}

// The first input that the kernel does not accept, or kNone.
size_t refused_input(const Graph& graph, const GraphNode& node, const KernelEntry& kernel) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!kernel.accepts(i, graph.values[node.inputs[i]].type.dtype)) return i;
  }
  return kNone;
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

class KernelInstance::Setup : public Call {
 public:
  Setup(Host& host, const Graph& graph, const GraphNode& node)
      : host_(host), graph_(graph), node_(node) {}

  KernelInstance create(const KernelEntry& entry) {
    kernel_.entry_ = &entry;
    if (entry.abi.create == nullptr) return std::move(kernel_);
    const ValueViews inputs(graph_, node_.inputs);
    const ValueViews outputs(graph_, node_.outputs);
    auto setup = context<opd_kernel_setup>();
    setup.node = node_.view->abi();
    setup.inputs = inputs.abi();
    setup.outputs = outputs.abi();
    setup.derived = kThunk<&Setup::derived>;
    setup.log = [](void* host, opd_log_level level, const char* message) noexcept {
      from<Setup>(host).host_.log(level, message);
    };
    setup.find_interface = no_interface;
    void* instance = nullptr;
    const opd_status status = entry.abi.create(entry.abi.user, &setup, &instance);
    if (status == OPD_OK) kernel_.instance_ = {instance, Destroy{&entry}};
    finish(status);
    return std::move(kernel_);
  }

 private:
  void derived(int32_t input, const char* key, uint64_t size, opd_derive_fn derive, void* user,
               const void** memory) {
    require(input >= 0 && input < std::ssize(node_.inputs), "there is no input ", input);
    const GraphValue& value = graph_.values[node_.inputs[static_cast<size_t>(input)]];
    require(value.is_constant, "'", value.name,
            "' is no constant, so nothing can be derived from it");
    const std::string full_key =
        concat(kernel_.entry_->plugin->name(), "/", size, "/", text_or_empty(key));
    kernel_.derived_.push_back(value.source->derived(full_key, [&] {
      Buffer buffer = host_.allocator().allocate(static_cast<int64_t>(size));
      finish(derive(user, buffer.data()));
      return buffer;
    }));
    *memory = kernel_.derived_.back()->data();
  }

  Host& host_;
  const Graph& graph_;
  const GraphNode& node_;
  KernelInstance kernel_;
};

void KernelInstance::Destroy::operator()(void* instance) const {
  if (entry->abi.destroy != nullptr) entry->abi.destroy(entry->abi.user, instance);
}

KernelInstance KernelInstance::choose(Host& host, const Graph& graph, GraphNode& node,
                                      const PlanOptions& options) {
  if (!needs_kernel(node)) return {};
  std::vector<const KernelEntry*> kernels = host.registry().kernels_for(*node.definition);
  std::erase_if(kernels, [&](const KernelEntry* kernel) {
    return kernel->device != "cpu" ||
           kernel->abi.dispatch != static_cast<opd_dispatch>(node.dispatch);
  });
  std::string declined;
  for (const std::string_view engine : engines_for(*node.op, options)) {
    for (const KernelEntry* kernel : kernels) {
      if (kernel->engine != engine || refused_input(graph, node, *kernel) != kNone) continue;
      try {
        KernelInstance created = Setup(host, graph, node).create(*kernel);
        if (engine.empty() && !node.op->engine.empty()) {
          node.fallback +=
              concat(node.fallback.empty() ? "" : "; ", node.op->type,
                     " runs on the default engine, as '", node.op->engine,
                     declined.empty() ? "' has no kernel for it" : "' declined: ", declined);
        }
        return created;
      } catch (const Error& error) {
        if (error.status() != OPD_UNSUPPORTED) throw;
        declined = error.what();
      }
    }
  }
  refuse(graph, node, kernels, declined);
}

}  // namespace opdock::host
