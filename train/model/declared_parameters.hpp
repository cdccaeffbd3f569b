// Asking an operator's plugin which parameters it has as a layer.
#pragma once

#include "host/registry/registry.hpp"
#include "train/model/parameters.hpp"

namespace opdock::train {

struct DeclaredParameters {
  std::vector<Parameter> parameters;  // named as within the layer
  bool depend_on_size = false;
};

// The operator has the layer's inputs alone, which have these types. Its definition must have
// declare_parameters.
DeclaredParameters declared_parameters(const host::Registry& registry, const host::Operator& op,
                                       const std::vector<host::ValueType>& inputs, int64_t size);

}  // namespace opdock::train
