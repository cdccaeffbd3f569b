// The passes from a net to a graph that is ready to be planned, in their order.
#pragma once

#include "host/passes/graph.hpp"
#include "host/passes/options.hpp"

namespace opdock::host {

// Checks every operator against its definition. Lists all unknown operators at once.
Graph validate(std::shared_ptr<const Net> net, const Registry& registry);

// Marks the roots: the fetches, and writes to blobs that the workspace holds.
void mark_roots(Graph& graph, Workspace& workspace, const PlanOptions& options);

// Drops the nodes that no root and no side effect needs.
void prune(Graph& graph);

// Ties the values that are still read from outside to their blobs. Lists all missing ones at once.
void bind_inputs(Graph& graph, Workspace& workspace, const PlanOptions& options);

// Refuses a node whose device cannot be used.
void place(const Graph& graph, const Registry& registry, const PlanOptions& options);

// Gives every value its storage, dtype and shape, and inserts conversions to dense storage.
void infer(Graph& graph, const Registry& registry);

// Runs the plugins' rewrites, and prunes and infers after each one that changes anything.
void rewrite(Graph& graph, const Registry& registry);

// All of the above.
Graph analyse(std::shared_ptr<const Net> net, const Registry& registry, Workspace& workspace,
              const PlanOptions& options);

}  // namespace opdock::host
