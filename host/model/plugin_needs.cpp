#include "host/model/plugin_needs.hpp"

#include <algorithm>

#include "host/core/text.hpp"
#include "host/passes/kernel_lookup.hpp"

namespace opdock::host {
namespace {

using NeedsByName = std::map<std::string, PluginNeed>;

PluginNeed& need_of(const Plugin& plugin, NeedsByName& needs) {
  PluginNeed& need = needs[plugin.name()];
  need.name = plugin.name();
  need.version = plugin.version();
  return need;
}

void note_definitions(const Registry& registry, const Net& net, NeedsByName& needs) {
  for (const Operator& op : net.operators) {
    const OperatorKey key = OperatorKey::of(op);
    if (const OperatorEntry* definition = registry.find(key)) {
      need_of(*definition->plugin, needs)
          .operators.insert(key.version == 0 ? key.name : concat(key.name, "@", key.version));
    }
    for (const Attribute& attribute : op.attributes) {
      for (const Net& inner : attribute.nets) note_definitions(registry, inner, needs);
    }
  }
}

// A plugin whose kernel only outranks that of the defining plugin is not needed.
const Plugin* kernel_supplier(const Registry& registry, const Graph& graph, const GraphNode& node) {
  const std::vector<std::string_view> engines = engines_for(*node.op, graph.options);
  const Plugin* supplier = nullptr;
  for (const KernelEntry* kernel : candidate_kernels(registry, graph, node)) {
    if (std::ranges::count(engines, kernel->engine) == 0 ||
        refused_input(graph, node, *kernel) != kNone)
      continue;
    if (supplier == nullptr || kernel->plugin == node.definition->plugin) supplier = kernel->plugin;
  }
  return supplier;
}

const Plugin* loaded_plugin(const Host& host, const std::string& name) {
  for (const auto& plugin : host.plugins()) {
    if (plugin->name() == name) return plugin.get();
  }
  return nullptr;
}

}  // namespace

std::vector<PluginNeed> find_plugin_needs(const Registry& registry, const Net& net,
                                          const Graph* inferred) {
  NeedsByName needs;
  note_definitions(registry, net, needs);
  for (size_t i = 0; inferred != nullptr && i < inferred->nodes.size(); ++i) {
    const GraphNode& node = inferred->nodes[i];
    const auto is_its_name = [&](const std::string& type) {
      return registry.find(OperatorKey::parse(type)) == node.definition;
    };
    for (const Plugin* plugin : {static_cast<const Plugin*>(node.definition->plugin),
                                 kernel_supplier(registry, *inferred, node)}) {
      if (plugin == nullptr) continue;
      PluginNeed& need = need_of(*plugin, needs);
      if (std::ranges::none_of(need.operators, is_its_name))
        need.serves.insert(node.definition->full_name());
    }
  }
  std::vector<PluginNeed> list;
  list.reserve(needs.size());
  for (auto& entry : needs) list.push_back(std::move(entry.second));
  return list;
}

void check_plugin_needs(Host& host, const std::string& origin,
                        const std::vector<PluginNeed>& needs) {
  std::string missing;
  for (const PluginNeed& need : needs) {
    const Plugin* loaded = loaded_plugin(host, need.name);
    const std::string which = concat("'", need.name, "', version ", need.version, ", for ");
    std::vector<std::string> unknown;
    std::ranges::copy_if(need.operators, std::back_inserter(unknown), [&](const std::string& type) {
      return host.registry().find(OperatorKey::parse(type)) == nullptr;
    });
    if (!unknown.empty()) {
      missing +=
          concat("\n  ", which, joined(unknown),
                 loaded == nullptr ? "" : concat(" (version ", loaded->version(), " is loaded)"));
    } else if (loaded == nullptr && !need.serves.empty()) {
      host.log(OPD_LOG_WARNING, concat(origin, ": it was exported with the plugin ", which,
                                       joined(need.serves), ", and that is not loaded"));
    }
  }
  require(missing.empty(), origin, ": the model needs these plugins:", missing,
          "\nLoad them with --plugin, or from the program. No model loads a plugin by itself.");
}

}  // namespace opdock::host
