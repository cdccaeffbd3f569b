// What users are told of an operator.
#pragma once

#include "host/files/json.hpp"
#include "host/registry/registry.hpp"

namespace opdock::host {

// Its slots, attributes, kernels and gradient.
std::string reference_text(const OperatorEntry& entry, const Registry& registry);
Json reference_json(const OperatorEntry& entry, const Registry& registry);

// Why the kernels for a kind of device cannot run here, if they cannot.
std::optional<std::string> why_dormant(const std::string& kind, const Registry& registry);

// "cpu", "mine:FAST" or "cpu (sparse)": its plugin and engine. Null is "none needed".
std::string kernel_name(const KernelEntry* kernel);

}  // namespace opdock::host
