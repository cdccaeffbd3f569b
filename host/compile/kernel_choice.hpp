// Choosing a node's kernel.
#pragma once

#include "host/compile/kernel_instance.hpp"

namespace opdock::host {

// Notes in the node if it falls back from the engine or the device that the net names, and gives it
// its constants on the devices where the kernel wants them.
KernelInstance choose_kernel(Host& host, Graph& graph, GraphNode& node,
                             const NestedPlanner& plan_nested);

}  // namespace opdock::host
