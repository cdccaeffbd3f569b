// Lets an operator put others in its place.
#pragma once

#include "host/host.hpp"
#include "host/passes/graph.hpp"

namespace opdock::host {

// What an expansion needs of the inference pass that it is part of.
class ExpansionSite {
 public:
  virtual ~ExpansionSite() = default;
  // Infers or expands a node, and appends what comes of it.
  virtual void add(GraphNode node) = 0;
  // Runs a node's inference, and nothing else.
  virtual void describe_outputs(const GraphNode& node) = 0;
  // Tries to make a value's contents known at binding, also by way of fed scalars.
  virtual bool reveal_for_decision(ValueId id) = 0;
  // The value that has taken this one's place, or itself.
  virtual ValueId current(ValueId id) const = 0;
};

// The values that stand for the node's outputs, or none if it stays as it is.
std::vector<ValueId> expand(Graph& graph, Host& host, const GraphNode& node, ExpansionSite& site);

}  // namespace opdock::host
