// Constant folding: computing at planning what is the same in every run.
#pragma once

#include <set>

#include "host/passes/shape_inference.hpp"

namespace opdock::host {

// It follows an inference pass, whose nodes it appends to the graph.
class Folder {
 public:
  Folder(Graph& graph, Host& host, ShapeInference& inference)
      : graph_(graph), host_(host), inference_(inference) {}

  void append(GraphNode node);

  // For a node whose outputs have been inferred. If it returns true they are constants, and the
  // node is not needed. What comes from a workspace's constants is computed once for all plans. A
  // node that computes a few numbers from sizes stays, on the CPU, and is marked as shape
  // arithmetic.
  bool fold(GraphNode& node);

  // Folds just the appended nodes that lead to a small value, and returns whether its contents are
  // then known. A node that is no longer needed loses its operator. With `binds_scalars`, the
  // values of fed scalars are bound as sizes are.
  bool reveal(ValueId id, bool binds_scalars, int depth = 0);

 private:
  Graph& graph_;
  Host& host_;
  ShapeInference& inference_;
  std::vector<size_t> writers_;                // by value
  std::set<std::pair<ValueId, bool>> hidden_;  // where `reveal` has failed
};

}  // namespace opdock::host
