// The operators and layers of a job file.
#pragma once

#include <filesystem>

#include "host/files/json.hpp"
#include "train/model/layer.hpp"

namespace opdock::train {

// The members that are attributes of the operator. Any other must be among `keys`.
std::vector<host::Attribute> read_attributes(const host::JsonPath& json,
                                             const host::OperatorEntry& definition,
                                             std::vector<std::string> keys);
// Without inputs and outputs.
host::Operator read_operator(const host::JsonPath& json, const host::Registry& registry,
                             std::vector<std::string> keys = {});
// A finite number that is not negative.
float read_amount(const host::JsonPath& json);

// The key "parameters" of a layer.
std::vector<ListedParameter> read_parameters(const host::JsonPath& json,
                                             const host::Registry& registry);
// Model files are relative to the folder.
std::vector<LayerSpec> read_layers(const host::JsonPath& json, const host::Registry& registry,
                                   const std::filesystem::path& folder);

}  // namespace opdock::train
