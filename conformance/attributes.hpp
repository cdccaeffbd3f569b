// Other values for an operator's attributes, guessed from their types, names and docs.
#pragma once

#include "host/registry/entries.hpp"

namespace opdock::conformance {

// The operator will refuse many of them. `rank` is that of its first input.
std::vector<host::Attribute> other_values(const host::Operator& op, const host::AttributeSpec& spec,
                                          int rank);

// What the operator gives, or else the default; null if there is neither.
const host::Attribute* value_of(const host::Operator& op, const host::AttributeSpec& spec);

bool is_axis(const host::AttributeSpec& spec);

// "Softmax.axis"
inline std::string attribute_label(const host::OperatorEntry& definition,
                                   const host::AttributeSpec& spec) {
  return definition.full_name() + "." + spec.name;
}

// "axis = -1"
std::string describe(const host::Attribute& attribute);

}  // namespace opdock::conformance
