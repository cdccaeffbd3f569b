#include "host/net/net.hpp"

#include <algorithm>
#include <unordered_set>

#include "host/core/abi_struct.hpp"
#include "host/net/tensor_attribute.hpp"

namespace opdock::host {

Attribute Attribute::integer(std::string name, int64_t value) {
  return {.name = std::move(name), .type = OPD_ATTRIBUTE_INT, .ints = {value}};
}

Attribute Attribute::real(std::string name, float value) {
  return {.name = std::move(name), .type = OPD_ATTRIBUTE_FLOAT, .floats = {value}};
}

Attribute Attribute::text(std::string name, std::string value) {
  return {.name = std::move(name), .type = OPD_ATTRIBUTE_STRING, .strings = {std::move(value)}};
}

Attribute Attribute::integers(std::string name, std::vector<int64_t> values) {
  return {.name = std::move(name), .type = OPD_ATTRIBUTE_INTS, .ints = std::move(values)};
}

Attribute Attribute::reals(std::string name, std::vector<float> values) {
  return {.name = std::move(name), .type = OPD_ATTRIBUTE_FLOATS, .floats = std::move(values)};
}

Attribute Attribute::from_abi(const opd_attribute* attribute) {
  const opd_attribute given = read_struct(attribute, "an attribute");
  Attribute copy{.name = required_text(given.name, "an attribute's name"), .type = given.type};
  require(given.type > OPD_ATTRIBUTE_NET || given.count == 1, "the attribute '", copy.name,
          "' should hold one value");
  switch (given.type) {
    case OPD_ATTRIBUTE_INT:
    case OPD_ATTRIBUTE_INTS:
      for (const int64_t value : items(given.ints, given.count)) copy.ints.push_back(value);
      break;
    case OPD_ATTRIBUTE_FLOAT:
    case OPD_ATTRIBUTE_FLOATS:
      for (const float value : items(given.floats, given.count)) copy.floats.push_back(value);
      break;
    case OPD_ATTRIBUTE_STRING:
    case OPD_ATTRIBUTE_STRINGS:
      for (const char* text : items(given.strings, given.count)) {
        copy.strings.push_back(given.string_sizes == nullptr
                                   ? text_or_empty(text)
                                   : std::string(text, given.string_sizes[copy.strings.size()]));
      }
      break;
    case OPD_ATTRIBUTE_NET:
    case OPD_ATTRIBUTE_NETS:
      for (const opd_net* net : items(given.nets, given.count)) {
        copy.nets.push_back(*reinterpret_cast<const Net*>(net));
      }
      break;
    case OPD_ATTRIBUTE_TENSOR: return TensorAttribute::from_abi(given.tensor).named(copy.name);
    default: fail("the attribute '", copy.name, "' has the unknown type ", given.type);
  }
  return copy;
}

// Written out, as clang 16 recurses without end on a defaulted one.
bool Attribute::operator==(const Attribute& other) const {
  return name == other.name && type == other.type && ints == other.ints && floats == other.floats &&
         strings == other.strings && nets == other.nets && other_fields == other.other_fields;
}

DeviceOption DeviceOption::named(std::string_view name) {
  const size_t colon = name.find(':');
  DeviceOption device{.kind = std::string(name.substr(0, colon))};
  bool is_valid = !device.kind.empty();
  if (colon != std::string_view::npos) {
    const auto [end, error] = std::from_chars(name.begin() + colon + 1, name.end(), device.index);
    is_valid = is_valid && error == std::errc() && end == name.end() && device.index >= 0;
  }
  require(is_valid && !(device.is_cpu() && device.index != 0), "'", name,
          "' is no device's name: write it like 'cpu' or 'cuda:0'");
  return device;
}

const Attribute* Operator::find(std::string_view attribute) const {
  const auto found = std::ranges::find(attributes, attribute, &Attribute::name);
  return found == attributes.end() ? nullptr : &*found;
}

void Operator::set(Attribute attribute) {
  std::erase_if(attributes, [&](const Attribute& old) { return old.name == attribute.name; });
  attributes.push_back(std::move(attribute));
}

Operator Operator::from_abi(const opd_node* node) {
  const opd_node given = read_struct(node, "a node");
  Operator copy{.type = required_text(given.type, "a node's type"),
                .engine = text_or_empty(given.engine)};
  for (const char* name : items(given.inputs, given.input_count)) {
    require(name != nullptr, "an input's name is missing");
    copy.inputs.emplace_back(name);
  }
  for (const char* name : items(given.outputs, given.output_count)) {
    copy.outputs.push_back(required_text(name, "an output's name"));
  }
  for (const opd_attribute* attribute : items(given.attributes, given.attribute_count)) {
    copy.set(Attribute::from_abi(attribute));
  }
  return copy;
}

Operator& Net::add(std::string operator_type, std::vector<std::string> operator_inputs,
                   std::vector<std::string> operator_outputs, std::vector<Attribute> settings) {
  operators.push_back({std::move(operator_type), std::move(operator_inputs),
                       std::move(operator_outputs), std::move(settings)});
  return operators.back();
}

std::vector<std::string> Net::default_outputs() const {
  std::vector<std::string> names;
  std::unordered_set<std::string_view> seen;
  for (const std::string& output : outputs) {
    if (seen.insert(output).second) names.push_back(output);
  }
  if (!names.empty()) return names;
  for (auto op = operators.rbegin(); op != operators.rend(); ++op) {
    for (auto output = op->outputs.rbegin(); output != op->outputs.rend(); ++output) {
      if (seen.insert(*output).second) names.push_back(*output);
    }
    seen.insert(op->inputs.begin(), op->inputs.end());
  }
  std::ranges::reverse(names);
  return names;
}

void refuse_if_ignored(Attribute& attribute) {
  if (attribute.if_ignored == Attribute::IfIgnored::pass)
    attribute.if_ignored = Attribute::IfIgnored::refuse;
  for (Net& net : attribute.nets) {
    for (Operator& op : net.operators) std::ranges::for_each(op.attributes, refuse_if_ignored);
  }
}

std::string_view describe_attribute_type(opd_attribute_type type) {
  constexpr std::string_view kNames[] = {
      "any value",          "an integer",        "a number",          "a string",       "a net",
      "a list of integers", "a list of numbers", "a list of strings", "a list of nets", "a tensor"};
  return kNames[type];
}

}  // namespace opdock::host
