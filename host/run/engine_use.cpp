#include "host/run/engine_use.hpp"

#include <algorithm>

#include "host/core/text.hpp"

namespace opdock::host {
namespace {

// "Pow on cpu, Relu on cpu"
std::string describe_reach(const Host& host, const std::string& engine) {
  constexpr size_t kMostShown = 6;
  std::set<std::string> places;
  for (const OperatorEntry* definition : host.registry().operators()) {
    for (const KernelEntry* kernel : host.registry().kernels_for(*definition)) {
      if (kernel->engine == engine)
        places.insert(concat(definition->full_name(), " on ", kernel->device));
    }
  }
  std::vector<std::string> shown(places.begin(), places.end());
  if (shown.size() <= kMostShown) return shown.empty() ? "no defined operator" : joined(shown);
  shown.resize(kMostShown);
  return concat(joined(shown), " and ", places.size() - kMostShown, " more");
}

}  // namespace

void check_engine_use(Host& host, const Plan& plan) {
  const Graph& graph = plan.graph();
  const PlanOptions& options = graph.options;
  const bool is_main_net = options.nesting == 0 && !options.store_all;
  if (!options.expects_engine || options.engine.empty() || !is_main_net) return;
  const auto is_its_kernel = [&](const KernelEntry* kernel) {
    return kernel->engine == options.engine;
  };
  // An engine of the collectives works through its world, which the init net may have made.
  const auto is_its_object = [&](const GraphValue& value) {
    return value.type.kind == OPD_OBJECT && value.type.type_name != nullptr &&
           std::string_view(value.type.type_name).starts_with(options.engine + ".");
  };
  const auto has_said_why = [&](const GraphNode& node) {
    return node.fallback.find("'" + options.engine + "'") != std::string::npos;
  };
  if (std::ranges::any_of(plan.kernels(), is_its_kernel) ||
      std::ranges::any_of(graph.values, is_its_object) ||
      std::ranges::any_of(graph.nodes, has_said_why) ||
      std::ranges::any_of(graph.replaced_fallbacks, has_said_why))
    return;
  report_fallback(host, options.fallback, graph.label(),
                  concat("no step runs on the engine '", options.engine,
                         "', which has kernels for ", describe_reach(host, options.engine)));
}

}  // namespace opdock::host
