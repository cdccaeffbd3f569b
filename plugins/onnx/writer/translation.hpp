// One of opdock's nodes, while it is turned into ONNX's.
#pragma once

#include <functional>

#include "graph.hpp"

namespace opdock::onnx_writer {

class Scope;

class Translation : public Node {
 public:
  Translation(Scope& scope, const Node& node);

  // Empty for an optional input that the node leaves out.
  Name in(int index) const { return index < input_count() ? inputs_[index] : Name(); }
  const NameList& inputs() const { return inputs_; }
  // Inside a nested net, only what it reads of the model's own has a type.
  std::optional<Tensor> value(int input) const;
  // These two throw without one.
  int rank(int input) const;
  DType dtype(int input) const;
  DType result_dtype() const;
  // For a node without types: whether any tensor of the model may be a short float.
  bool may_meet_short_floats() const;

  // Those attributes, separated by spaces, that the node has or that have defaults; then `more`.
  // "from:to" renames one.
  Attributes pass(std::string_view names, Attributes more = {}) const;
  Attributes all_attributes() const;

  NameList emit(std::string_view type, NameList inputs, int output_count,
                Attributes attributes = {});
  Name op(std::string_view type, NameList inputs, Attributes attributes = {}) {
    return emit(type, std::move(inputs), 1, std::move(attributes)).front();
  }
  void need_opset(int64_t version);
  void need_domain(const std::string& domain, int64_t version);
  // A nested net. Its first `ports.size()` feeds are the graph's inputs, and the others stand for
  // this node's last inputs.
  EncodedGraph graph(const char* net, std::span<const char* const> fetches,
                     const std::vector<const opd_value*>& ports = {});

  Name constant(DType dtype, const Shape& shape, const void* elements);
  Name list(const Integers& numbers) {
    return constant(DType::int64, {std::ssize(numbers)}, numbers.data());
  }
  Name whole(int64_t number) { return constant(DType::int64, {}, &number); }
  Name like(double number, const Name& model);
  Name cast(const Name& x, DType dtype) {
    return op("Cast", {x}, {{"to", element_type_of(dtype)}});
  }
  // An input as int64, and one of a single element without its axes. Both keep the empty name.
  Name integers_at(int input);
  Name scalar_at(int input);
  Name sizes(const Name& x, int64_t start, int64_t end = kMaxRank) {
    return op("Shape", {x}, {{"start", start}, {"end", end}});
  }
  Name reshape(const Name& x, const NameList& parts) {
    return op("Reshape", {x, parts.size() == 1 ? parts[0] : op("Concat", parts, {{"axis", 0}})},
              {{"allowzero", 1}});
  }
  Name transpose(const Name& x, Integers axes) {
    return op("Transpose", {x}, {{"perm", std::move(axes)}});
  }
  Name unsqueeze(const Name& x, const Integers& axes) { return op("Unsqueeze", {x, list(axes)}); }

  // Does nothing for an output that the node does not have.
  void out(int index, const Name& blob);
  void out(const Name& blob) { out(0, blob); }
  void out(const NameList& blobs);

 private:
  Scope& scope_;
  NameList inputs_;
  size_t first_node_;
};

using Translate = std::function<void(Translation&)>;

// How to translate each operator, by its type.
class Operators {
 public:
  struct Entry {
    Translate translate;
    bool (*suits)(const Node&) = nullptr;  // if ONNX has only some of its forms
  };

  void add(const std::string& type, Translate translate, bool (*suits)(const Node&) = nullptr) {
    entries_[type] = {std::move(translate), suits};
  }
  // With the same inputs and outputs.
  void same(const std::string& type, const std::string& onnx_type, const char* attributes = "");
  // Null if ONNX cannot express it.
  const Translate* find(const Node& node) const;

 private:
  std::map<std::string, Entry, std::less<>> entries_;
};

const Operators& all_operators();
void add_arithmetic(Operators& table);
void add_shapes(Operators& table);
void add_images(Operators& table);
void add_sequences(Operators& table);

// Throws, and lists all that cannot be expressed.
void write_model(const WriteContext& c);

}  // namespace opdock::onnx_writer
