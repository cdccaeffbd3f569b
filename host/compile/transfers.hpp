#pragma once

#include "host/compile/kernel_instance.hpp"

namespace opdock::host {

// Gives every value its device, and inserts a copy wherever a kernel, the caller or the workspace
// wants a value on another. `kernels` has one entry for each node, before and after.
void insert_transfers(Graph& graph, std::vector<KernelInstance>& kernels, Host& host,
                      const PlanOptions& options);

// The devices that the nodes use, without the CPU.
std::vector<Device*> devices_of(const Graph& graph);

}  // namespace opdock::host
