// Nets as plain structs. They hold all that a NetDef does, so reading and writing loses nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "opdock/abi/node.h"

namespace opdock::host {

struct Net;

// A single value is a list of one.
struct Attribute {
  std::string name;
  opd_attribute_type type =
      OPD_ATTRIBUTE_ANY;  // no value, which is also how an empty list is stored
  std::vector<int64_t> ints;
  std::vector<float> floats;
  std::vector<std::string> strings;
  std::vector<Net> nets;
  std::string other_fields;  // serialized: tensors; see tensor_attribute.hpp
  // What it means if its operator ignores it. Caffe2's files are full of such attributes, but from
  // a person one is a mistake. No NetDef holds this, and it does not count for equality.
  enum class IfIgnored : uint8_t { pass, refuse, expected } if_ignored = IfIgnored::pass;

  static Attribute integer(std::string name, int64_t value);
  static Attribute real(std::string name, float value);
  static Attribute text(std::string name, std::string value);
  static Attribute integers(std::string name, std::vector<int64_t> values);
  static Attribute reals(std::string name, std::vector<float> values);
  // Copies what a plugin wrote.
  static Attribute from_abi(const opd_attribute* attribute);

  bool operator==(const Attribute&) const;
};

struct DeviceOption {
  int32_t type = 0;
  int32_t index = 0;
  std::optional<uint32_t> random_seed;
  std::string other_fields;  // serialized
  std::string kind;          // such as "cuda"; where it is given, `type` does not count

  // "cpu", "cuda" or "cuda:1".
  static DeviceOption named(std::string_view name);
  bool is_cpu() const { return kind.empty() ? type == 0 : kind == "cpu"; }
  bool operator==(const DeviceOption&) const = default;
};

struct Operator {
  std::string type;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;
  std::string name;
  std::string engine;
  std::optional<DeviceOption> device;
  std::vector<std::string> control_inputs;
  std::string domain;
  int64_t version = 0;
  bool is_gradient = false;
  std::string debug_info;

  const Attribute* find(std::string_view attribute) const;
  // Replaces an attribute of the same name.
  void set(Attribute attribute);
  // Copies what a plugin wrote.
  static Operator from_abi(const opd_node* node);

  bool operator==(const Operator&) const = default;
};

struct Net {
  std::string name;
  std::vector<Operator> operators;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::string type;
  std::optional<DeviceOption> device;
  std::vector<Attribute> attributes;
  std::string other_fields;  // serialized: worker count and partitions

  Operator& add(std::string operator_type, std::vector<std::string> operator_inputs,
                std::vector<std::string> operator_outputs, std::vector<Attribute> settings = {});

  // The declared outputs; without any, the blobs that no later operator reads.
  std::vector<std::string> default_outputs() const;

  bool operator==(const Net&) const = default;
};

// For an operator that a person has written: see Attribute::if_ignored. It reaches into nested
// nets.
void refuse_if_ignored(Attribute& attribute);

// "a list of integers"
std::string_view describe_attribute_type(opd_attribute_type type);

}  // namespace opdock::host
