// From the sizes of a graph's inputs to those of all its values.
#pragma once

#include "host/passes/shape_inference.hpp"

namespace opdock::host {

// It changes the graph's dimensions and inferred contents, and nothing else. It asks inference only
// about nodes whose inputs have changed, and only once about nodes that are alike, as those of a
// model's layers are. The arguments must outlive it.
class SizeBinder {
 public:
  // Computes the contents of the outputs of the binding node with this index.
  using Compute = FunctionRef<void(size_t)>;

  SizeBinder(Host& host, Graph& graph);

  // Dimensions that were hidden from the passes stay unknown.
  void set_input(ValueId id, const Shape& shape);
  // For a fed scalar that shape arithmetic reads.
  void set_scalar(ValueId id, const Tensor& fed);
  // Throws if inference refuses the sizes, or if more than sizes would change, such as a rank. The
  // graph is then of no use until a later call succeeds.
  void propagate(Compute compute);

  // These tell of all calls since `forget_changes`.
  bool has_changed(const GraphNode& node) const;
  bool has_emptiness_changed() const { return has_emptiness_changed_; }
  void forget_changes();

 private:
  struct Argument {
    GraphValue* value;
    ValueId id;
  };
  // A node that depends on sizes. Its arguments lie together, as binding should touch few cache
  // lines: the inputs that are not constant, and then the outputs.
  struct Task {
    const GraphNode* node;
    size_t first_argument;
    uint32_t input_count;
    uint32_t output_count;
    size_t binding_index;  // for shape arithmetic that has a kernel
    size_t twin;           // the last task before it that differs in its arguments alone
  };

  void add(const GraphNode& node, size_t binding_index);
  void find_twins();
  bool are_twins(const Task& a, const Task& b) const;
  std::span<const Argument> inputs_of(const Task& task) const;
  std::span<const Argument> outputs_of(const Task& task) const;
  bool copy_from_twin(const Task& task);
  void infer(const Task& task, Compute compute);
  void set_shape(const Argument& argument, const Shape& shape);
  void set_contents(const Argument& argument, std::span<const std::byte> contents);

  Graph& graph_;
  ShapeInference inference_;
  std::vector<Task> tasks_;
  std::vector<Argument> arguments_;
  std::vector<uint8_t> has_changed_;  // by value
  bool has_emptiness_changed_ = false;
  std::vector<opd_value> views_;  // of one node's inputs
  std::vector<const opd_value*> view_pointers_;
};

}  // namespace opdock::host
