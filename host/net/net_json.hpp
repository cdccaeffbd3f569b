// Nets as JSON; schemas/net.schema.json describes the form.
#pragma once

#include "host/files/json.hpp"
#include "host/net/net.hpp"

namespace opdock::host {

Net net_from_json(const Json& json);
Json net_to_json(const Net& net);

// Conformance cases and job files write operators and attributes in the same way.
Operator operator_from_json(const JsonPath& json);
Attribute attribute_from_json(const std::string& name, const JsonPath& json);

}  // namespace opdock::host
