#include "host/passes/passes.hpp"

namespace opdock::host {

void place(const Graph& graph, const Registry& registry, const PlanOptions& options) {
  if (!options.device.empty()) {
    require(options.device == "cpu" || options.device == "cpu:0", "the device '", options.device,
            "' is not available: nets run on 'cpu'");
    return;
  }
  for (const GraphNode& node : graph.nodes) {
    const std::optional<DeviceOption>& wanted =
        node.op->device ? node.op->device : graph.net->device;
    if (!wanted || wanted->type == 0) continue;
    std::string name = concat("type ", wanted->type);
    for (const DeviceEntry* device : registry.devices()) {
      if (device->abi.netdef_number == wanted->type) name = "'" + device->name + "'";
    }
    fail(graph.label(node), ": it asks for the device ", name,
         ", which is not available; choose the device 'cpu' to override the net");
  }
}

}  // namespace opdock::host
