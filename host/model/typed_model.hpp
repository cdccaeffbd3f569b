// A model's graph for a writer: its types, and which dimensions of its inputs and outputs vary.
#pragma once

#include "host/model/bundle.hpp"
#include "host/passes/passes.hpp"

namespace opdock::host {

// The model must outlive it.
class TypedModel {
 public:
  // Infers the net at sizes that it makes up. Throws unless the inputs' ranks are known.
  // A node that is not `wanted` is expanded even if it has a kernel.
  TypedModel(Host& host, const ModelView& model, FunctionRef<bool(const GraphNode&)> is_wanted);

  const Graph& graph() const { return sample_->graph; }
  // The nodes that the graph has expansions of, inner ones first.
  const std::vector<GraphNode>& expanded() const { return sample_->expanded; }
  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }

 private:
  struct Sample {
    int64_t size;  // of each dimension that varies
    Workspace blobs;
    std::vector<GraphNode> expanded;
    Graph graph;
  };

  std::unique_ptr<Sample> infer_at(int64_t size);
  Port describe_output(const Port& declared, const Sample* other) const;

  Host& host_;
  const ModelView& model_;
  Workspace weights_;
  std::vector<const KernelEntry*> disabled_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::unique_ptr<Sample> sample_;
};

}  // namespace opdock::host
