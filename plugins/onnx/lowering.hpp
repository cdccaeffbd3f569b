// One of ONNX's nodes, while it is turned into standard operators.
#pragma once

#include "emitter.hpp"

namespace opdock::onnx {

class Lowering {
 public:
  // Emits a graph's nodes with these inputs, and returns its outputs.
  using Inliner = std::function<Blobs(const GraphProto&, const Blobs&)>;
  // From the step's number, the condition and the carried values, to the next condition, the next
  // carried values and the parts to stack.
  using LoopBody = std::function<Blobs(const Blobs&)>;

  Lowering(Emitter& emitter, const NodeProto& node, std::vector<AttributeProto> attributes,
           Blobs inputs, int64_t opset, Inliner inliner);

  Text type() const { return node_.type; }
  bool names_parameter() const { return node_.names_parameter; }
  // The version of the node's domain.
  int64_t opset() const { return opset_; }

  // A required input, one that may be left out, and all from one on.
  const Blob& in(size_t index) const;
  Blob optional(size_t index) const { return index < inputs_.size() ? inputs_[index] : Blob(); }
  Blobs inputs(size_t first = 0) const;
  bool has_input(size_t index) const { return !optional(index).empty(); }
  // Null unless it is one that opdock has no dtype for.
  const ElementType* short_type(size_t index) const;
  Text output_name(size_t index) const { return node_.outputs.at(index); }
  size_t all_output_count() const { return node_.outputs.size(); }
  // Up to the last that has a name.
  size_t output_count() const { return results_.size(); }
  bool has_output(size_t index) const {
    return index < results_.size() && !node_.outputs[index].empty();
  }

  const std::vector<AttributeProto>& attributes() const { return attributes_; }
  bool has(Text name) const {
    return std::ranges::count(attributes_, name, &AttributeProto::name) > 0;
  }
  const AttributeProto& attribute(Text name, AttributeProto::Type type) const;
  int64_t integer(Text name) const { return attribute(name, AttributeProto::kInt).ints.front(); }
  int64_t integer(Text name, int64_t fallback) const {
    return has(name) ? integer(name) : fallback;
  }
  bool flag(Text name) const { return integer(name, 0) != 0; }
  float real(Text name, float fallback) const {
    return has(name) ? attribute(name, AttributeProto::kFloat).floats.front() : fallback;
  }
  Text text(Text name, Text fallback) const {
    return has(name) ? attribute(name, AttributeProto::kString).strings.front() : fallback;
  }
  Integers integers(Text name) const {
    return has(name) ? attribute(name, AttributeProto::kInts).ints : Integers();
  }
  // The position of a text among the options, of which the first is the default.
  int choice(Text name, std::initializer_list<Text> options) const;
  Argument argument(const AttributeProto& attribute) const;
  // Those of the attributes, whose names are separated by spaces, that the node has; then `more`.
  Arguments pass(Text names, Arguments more = {}) const;

  Emitter& emitter() const { return emitter_; }
  Blobs emit(Text type, Blobs inputs, size_t output_count, Arguments arguments = {});
  Blob op(Text type, Blobs inputs, Arguments arguments = {}) {
    return emit(type, std::move(inputs), 1, std::move(arguments)).front();
  }
  Blobs call(Text graph, const Blobs& inputs);
  // Both give as many blobs. A condition on ranks or sizes is decided at planning.
  Blobs branch(const Blob& condition, const std::function<Blobs()>& then,
               const std::function<Blobs()>& otherwise);
  Blobs loop(const Blob& limit, const Blob& condition, const Blobs& carried, const LoopBody& body);

  // An int64 scalar, an int64 vector, and a scalar of another blob's dtype.
  Blob whole(int64_t number) const;
  Blob list(const Integers& numbers) const;
  Blob like(double number, const Blob& model);
  Blob scalar(double number, DType dtype);

  // Short forms of the operators that most lowerings need.
  Blob cast(const Blob& x, DType dtype) { return op("Cast@2", {x}, {{"to", name_of(dtype)}}); }
  Blob cast_like(const Blob& x, const Blob& model) { return op("CastLike@2", {x, model}); }
  Blob widened(const Blob& x) { return op("WidenFloats@2", {x}); }
  Blob sizes(const Blob& x, Integers axes) { return op("Shape", {x}, {{"axes", std::move(axes)}}); }
  Blob has_rank(const Blob& x, int64_t rank) {
    return op("EQ@2", {op("Size", {op("Shape", {x})}), whole(rank)});
  }
  Blob reshape(const Blob& x, const Integers& shape) {
    return op("Reshape", {x}, {{"shape", shape}, {"allow_zero", 0}});
  }
  Blob reshape_to(const Blob& x, const Blobs& parts) {
    return op("Reshape", {x, join(parts, 0)}, {{"allow_zero", 1}});
  }
  Blob unsqueeze(const Blob& x, Integers axes) {
    return op("ExpandDims", {x}, {{"dims", std::move(axes)}});
  }
  Blob squeeze(const Blob& x, Integers axes) {
    return op("Squeeze", {x}, {{"dims", std::move(axes)}});
  }
  Blob transpose(const Blob& x, Integers axes) {
    return op("Transpose", {x}, {{"axes", std::move(axes)}});
  }
  Blob move_axis(const Blob& x, int64_t from, int64_t to) {
    return op("MoveAxis@2", {x}, {{"from", from}, {"to", to}});
  }
  Blob join(const Blobs& parts, int64_t axis) {
    return emit("Concat", parts, 2, {{"axis", axis}}).front();
  }
  Blob gather(const Blob& x, const Blob& indices, int64_t axis = 0) {
    return op("Gather", {x, indices}, {{"axis", axis}, {"wrap_indices", 1}});
  }
  Blob slice(const Blob& x, const Blob& start, const Blob& end, int64_t axis) {
    return op("Slice@2", {x, start, end, list({axis})});
  }
  Blob count_to(const Blob& end) { return op("Range@2", {whole(0), end, whole(1)}); }
  Blob by_channel(Text type, const Blob& x, const Blob& values) {
    return op(type, {x, values}, {{"broadcast", 1}, {"axis", 1}});
  }

  // Does nothing for an output that the node does not have. `type` is the element type, if it is
  // known.
  void out(size_t index, const Blob& blob, const ElementType* type = nullptr);
  void out(const Blobs& blobs);
  void out(const Blob& blob) { out(0, blob); }

  // Gives each result that was made here the name that `name_for` has for its output, and returns
  // all results.
  Blobs finish(const std::function<Blob(Text)>& name_for);

 private:
  Emitter& emitter_;
  const NodeProto& node_;
  std::vector<AttributeProto> attributes_;
  Blobs inputs_;
  int64_t opset_;
  Inliner inliner_;
  size_t first_node_;
  std::unordered_set<Blob> own_;
  Blobs results_;
};

using Lower = std::function<void(Lowering&)>;

// How to lower each operator, by "Name" or "domain::Name".
class Operators {
 public:
  Operators();

  const Lower* find(const std::string& name) const;
  // A node with more inputs than `most_inputs` is refused.
  void add(const char* name, size_t most_inputs, Lower lower);
  // For one that is a standard operator with the same inputs and outputs. The names of its
  // attributes are separated by spaces.
  void same(const char* name, const char* standard, const char* attributes = "");

  static constexpr size_t kMany = SIZE_MAX;

 private:
  std::unordered_map<std::string, Lower> lowerings_;
};

}  // namespace opdock::onnx
