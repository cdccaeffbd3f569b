// Which plugins a model needs, and what to say when they are missing.
#pragma once

#include "host/host.hpp"
#include "host/model/contents.hpp"
#include "host/passes/graph.hpp"

namespace opdock::host {

// In the order of their names. `inferred` is the net's graph for the CPU, or null if the inputs'
// types are not known. Only with it can the plugins be found that serve operators of others.
std::vector<PluginNeed> find_plugin_needs(const Registry& registry, const Net& net,
                                          const Graph* inferred);

// Throws, naming the plugins, if any of their operators is not defined. Any plugin may define it.
// The want of a plugin that only served is a warning, since another may serve now.
void check_plugin_needs(Host& host, const std::string& origin,
                        const std::vector<PluginNeed>& needs);

}  // namespace opdock::host
