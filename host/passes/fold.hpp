// Constant folding: computing at planning what is the same in every run.
#pragma once

#include "host/host.hpp"
#include "host/passes/graph.hpp"

namespace opdock::host {

// For a node whose outputs have been inferred. If it returns true they are constants, and the node
// is not needed. What comes from a workspace's constants is computed once for all plans. A
// node that computes a few numbers from sizes stays, on the CPU, and is marked as shape arithmetic.
bool try_to_fold(Graph& graph, GraphNode& node, Host& host);

}  // namespace opdock::host
