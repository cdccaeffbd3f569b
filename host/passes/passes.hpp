// The passes from a net to a graph that is ready to be compiled. passes.cpp has their order.
#pragma once

#include "host/host.hpp"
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
void find_inputs(Graph& graph, Workspace& workspace, const PlanOptions& options);

// Puts every node on the device that the options, its operator or its net ask for.
void place(Graph& graph, Host& host, const PlanOptions& options);

struct InferOptions {
  bool folds = false;          // nodes whose inputs are all known are evaluated
  bool keeps_devices = false;  // a node stays on a device that has no kernel for it
  std::span<const RewriteEntry* const> later_rewrites;  // what they want to see is kept as it is
  bool drops_copies = false;       // such as those with which a rewrite gives a result its old name
  bool serves_all_inputs = false;  // so only constants decide an expansion
  bool precedes_gradients = false;  // a node stays if it has a gradient but no inference of its own
  // Gets each node that has been expanded, inner ones first, with its results as its outputs.
  std::vector<GraphNode>* expanded = nullptr;
};

// Expands nodes, gives every value its storage, dtype and shape, and inserts conversions to dense
// storage. A node whose device has no kernel for such inputs moves to the CPU.
void infer(Graph& graph, Host& host, InferOptions options);

// The rewrites that the options leave on, in running order. Throws if they turn off one that does
// not exist, or one with which a device claims subgraphs.
std::vector<const RewriteEntry*> enabled_rewrites(const Registry& registry,
                                                  const PlanOptions& options);

// Lets the devices that compile whole subgraphs claim them. It does nothing if the net uses none.
void offer_subgraphs(Graph& graph, Host& host);

// Runs the plugins' other rewrites, and prunes and infers after each one that changes anything.
void rewrite(Graph& graph, Host& host);

// The same for those that run before differentiation.
void rewrite_before_gradients(Graph& graph, Host& host);

// Moves the nodes that no run needs to `binding_nodes`.
void separate_shape_arithmetic(Graph& graph);

// The passes up to and including `place`.
Graph open_graph(std::shared_ptr<const Net> net, Host& host, Workspace& workspace,
                 const PlanOptions& options, Evaluator evaluate);

// All of the above, for the sizes that the workspace's blobs have.
Graph analyse(std::shared_ptr<const Net> net, Host& host, Workspace& workspace,
              const PlanOptions& options, Evaluator evaluate = nullptr);

}  // namespace opdock::host
