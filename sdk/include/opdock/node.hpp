// Reading a node's attributes, and writing nodes.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "opdock/abi/node.h"
#include "opdock/error.hpp"
#include "opdock/tensor.hpp"

namespace opdock {

// Looks attributes up by name, so it belongs in inference and in a kernel's constructor.
class Node {
 public:
  explicit Node(const opd_node* node) : node_(node) {}

  const opd_node* abi() const { return node_; }
  std::string_view type() const { return node_->type; }
  std::string_view device() const { return node_->device; }
  int device_index() const { return node_->device_index; }
  int input_count() const { return node_->input_count; }
  int output_count() const { return node_->output_count; }
  const char* input_name(int index) const { return node_->inputs[index]; }
  const char* output_name(int index) const { return node_->outputs[index]; }

  // Null if it is neither given nor has a default.
  [[gnu::noinline]] const opd_attribute* find(std::string_view name) const {
    for (int i = 0; i < node_->attribute_count; ++i) {
      if (name == node_->attributes[i]->name) return node_->attributes[i];
    }
    return nullptr;
  }

  // Whether the net itself gives it.
  bool has(std::string_view name) const {
    const opd_attribute* attribute = find(name);
    return attribute != nullptr && attribute->is_default == 0;
  }

  int64_t integer(std::string_view name) const { return *get(name, OPD_ATTRIBUTE_INT).ints; }
  bool flag(std::string_view name) const { return integer(name) != 0; }
  float real(std::string_view name) const { return *get(name, OPD_ATTRIBUTE_FLOAT).floats; }
  std::string_view text(std::string_view name) const {
    const opd_attribute& attribute = get(name, OPD_ATTRIBUTE_STRING);
    return {*attribute.strings, *attribute.string_sizes};
  }
  Tensor tensor(std::string_view name) const {
    return Tensor(get(name, OPD_ATTRIBUTE_TENSOR).tensor);
  }

  // A list that is not given is empty.
  std::span<const int64_t> integers(std::string_view name) const {
    if (find(name) == nullptr) return {};
    const opd_attribute& attribute = get(name, OPD_ATTRIBUTE_INTS);
    return {attribute.ints, static_cast<size_t>(attribute.count)};
  }
  std::span<const float> reals(std::string_view name) const {
    if (find(name) == nullptr) return {};
    const opd_attribute& attribute = get(name, OPD_ATTRIBUTE_FLOATS);
    return {attribute.floats, static_cast<size_t>(attribute.count)};
  }
  std::span<const char* const> texts(std::string_view name) const {
    if (find(name) == nullptr) return {};
    const opd_attribute& attribute = get(name, OPD_ATTRIBUTE_STRINGS);
    return {attribute.strings, static_cast<size_t>(attribute.count)};
  }
  // The position of a text attribute's value among the options.
  [[gnu::noinline]] int choice(std::string_view name,
                               std::initializer_list<std::string_view> options) const {
    const auto* found = std::ranges::find(options, text(name));
    if (found != options.end()) return static_cast<int>(found - options.begin());
    std::string list;
    for (const std::string_view option : options) list += concat(list.empty() ? "" : ", ", option);
    fail("the attribute '", name, "' is '", text(name), "', but should be one of ", list);
  }

 private:
  [[gnu::noinline]] const opd_attribute& get(std::string_view name, opd_attribute_type type) const {
    const opd_attribute* attribute = find(name);
    require(attribute != nullptr, "the attribute '", name, "' is missing");
    require(attribute->type == type, "the attribute '", name, "' is declared with another type");
    return *attribute;
  }

  const opd_node* node_;
};

// An attribute to be written. It borrows its name, and any text or list.
class Setting {
 public:
  template <std::integral T>
  Setting(const char* name, T value) : Setting(name, OPD_ATTRIBUTE_INT, 1) {
    integer_ = value;
  }
  template <std::floating_point T>
  Setting(const char* name, T value) : Setting(name, OPD_ATTRIBUTE_FLOAT, 1) {
    real_ = static_cast<float>(value);
  }
  Setting(const char* name, const char* text) : Setting(name, OPD_ATTRIBUTE_STRING, 1) {
    text_ = text;
  }
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the names are literals
  Setting(const char* name, DType dtype) : Setting(name, name_of(dtype).data()) {}
  Setting(const char* name, std::span<const int64_t> list)
      : Setting(name, OPD_ATTRIBUTE_INTS, std::ssize(list)) {
    attribute_.ints = list.data();
  }

  // Valid while this object stays where it is.
  const opd_attribute* abi() const {
    if (attribute_.type == OPD_ATTRIBUTE_INT) attribute_.ints = &integer_;
    if (attribute_.type == OPD_ATTRIBUTE_FLOAT) attribute_.floats = &real_;
    if (attribute_.type == OPD_ATTRIBUTE_STRING) attribute_.strings = &text_;
    return &attribute_;
  }

 private:
  Setting(const char* name, opd_attribute_type type, int64_t count) {
    attribute_.struct_size = sizeof attribute_;
    attribute_.name = name;
    attribute_.type = type;
    attribute_.count = count;
  }

  mutable opd_attribute attribute_{};
  int64_t integer_ = 0;
  float real_ = 0;
  const char* text_ = nullptr;
};

using Names = std::vector<const char*>;

// Borrows all its arguments.
inline opd_node make_node(const char* type, const Names& inputs, const Names& outputs,
                          std::span<const opd_attribute* const> attributes) {
  auto node = sized<opd_node>();
  node.type = type;
  node.inputs = inputs.data();
  node.outputs = outputs.data();
  node.attributes = attributes.data();
  node.input_count = static_cast<int32_t>(inputs.size());
  node.output_count = static_cast<int32_t>(outputs.size());
  node.attribute_count = static_cast<int32_t>(attributes.size());
  return node;
}

}  // namespace opdock
