// Attributes that would have no effect: undeclared ones, and those that something else overrides.
#pragma once

#include "host/net/net.hpp"
#include "host/registry/registry.hpp"

namespace opdock::host {

// Throws for one whose `if_ignored` says so. The operator's inputs must fit the definition.
void refuse_ignored_attributes(const Operator& op, const OperatorEntry& definition);

// Makes a net mean the same in every format. It refuses the mistakes that a NetDef would hide, and
// marks a NetDef's extras as expected, for JSON. Operators that are not defined stay as they are.
void prepare_to_save(Net& net, const Registry& registry);

}  // namespace opdock::host
