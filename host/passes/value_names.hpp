// How expansions and rewrites see a graph: a value's name is its number, so each is written once.
#pragma once

#include "host/passes/graph.hpp"

namespace opdock::host {

// The names are valid for its life. An input that is left out has the empty one.
class ValueNames {
 public:
  explicit ValueNames(Graph& graph) : graph_(graph) {}

  const char* name_of(ValueId id);
  // kNone for an unknown name.
  ValueId find(std::string_view blob);
  ValueId id_of(std::string_view blob);

  // The view borrows from `room`.
  opd_node rename(const GraphNode& node, std::vector<const char*>& room);
  // For an operator that a plugin has written with these names, in the place of `original`.
  GraphNode node_for(Operator op, const Registry& registry, const GraphNode& original);

 private:
  Graph& graph_;
  std::unordered_map<ValueId, std::string> names_;
};

}  // namespace opdock::host
