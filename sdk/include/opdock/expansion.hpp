// Putting other operators in a node's place. abi/expand.h has the rules.
#pragma once

#include <cstddef>
#include <optional>

#include "opdock/abi/expand.h"
#include "opdock/node.hpp"

namespace opdock {

// Every name and value is valid until the expansion returns.
class Expansion : public Node {
 public:
  using Settings = std::initializer_list<Setting>;

  explicit Expansion(const opd_expand_context* context) : Node(context->node), context_(context) {}

  bool has_kernel() const { return context_->has_kernel != 0; }
  // The same for another operator, whose first input has this dtype. An older host knows of none.
  bool has_kernel(const char* type, DType dtype) const {
    return context_->struct_size > offsetof(opd_expand_context, device_has_kernel) &&
           context_->device_has_kernel(host(), abi()->device, type,
                                       static_cast<opd_dtype>(dtype)) != 0;
  }
  bool has_input(int index) const { return index < input_count() && *input_name(index) != '\0'; }
  // The empty name for an optional input that the node leaves out.
  const char* in(int index) const { return index < input_count() ? input_name(index) : ""; }
  Names inputs() const { return {abi()->inputs, abi()->inputs + input_count()}; }
  Tensor input(int index) const { return value(in(index)); }
  Tensor value(const char* blob) const { return Tensor(given(context_->value(host(), blob))); }

  // Checks the node by its own inference, after which value() describes its outputs.
  void infer() const { check(context_->infer(host())); }
  // A blob with its contents, if the plan can be made for these alone.
  std::optional<Tensor> decide(const char* blob) const {
    const opd_value* known = nullptr;
    check(context_->decide(host(), blob, &known));
    return known == nullptr ? std::nullopt : std::optional(Tensor(known));
  }

  [[gnu::noinline]] const char* constant(DType dtype, const Shape& shape,
                                         const void* elements) const {
    const opd_value tensor = describe_value(OPD_TENSOR, dtype, shape, elements);
    return given(context_->constant(host(), &tensor));
  }
  // An int64 vector.
  const char* list(const Shape& numbers) const {
    return constant(DType::int64, {numbers.rank()}, numbers.begin());
  }

  // Emits a node, and returns its outputs. With `inherits` it has this node's attributes too.
  [[gnu::noinline]] Names emit(const char* type, const Names& inputs, int output_count,
                               Settings settings = {}, bool inherits = false) const {
    Names outputs;
    while (std::ssize(outputs) < output_count)
      outputs.push_back(given(context_->temporary(host())));
    std::vector<const opd_attribute*> attributes;
    for (const Setting& setting : settings) attributes.push_back(setting.abi());
    const opd_node node = make_node(type, inputs, outputs, attributes);
    check(context_->emit(host(), &node, inherits ? OPD_EMIT_INHERIT : 0));
    return outputs;
  }
  // The same for a node with one output.
  [[gnu::noinline]] const char* compute(const char* type, std::initializer_list<const char*> inputs,
                                        Settings settings = {}) const {
    return emit(type, inputs, 1, settings).front();
  }
  // The blobs that a net's fetches become.
  Names emit_net(const opd_net* net, const opd_net_binding* binding,
                 const char* const* feeds) const {
    Names fetches(static_cast<size_t>(binding->fetch_count));
    check(context_->emit_net(host(), net, binding, feeds, fetches.data()));
    return fetches;
  }

  // Does nothing for an optional output that the node does not have.
  void output(int index, const char* blob) const {
    if (index < output_count()) check(context_->set_output(host(), index, blob));
  }
  void outputs(const Names& blobs) const {
    for (size_t i = 0; i < blobs.size(); ++i) output(static_cast<int>(i), blobs[i]);
  }

 private:
  void* host() const { return context_->host; }
  template <class T>
  static const T* given(const T* answer) {
    if (answer == nullptr) check(OPD_FAILED);
    return answer;
  }

  const opd_expand_context* context_;
};

}  // namespace opdock
