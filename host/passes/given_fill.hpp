// A tensor as an operator that holds it.
#pragma once

#include "host/passes/graph.hpp"

namespace opdock::host {

// It writes the elements of a dense tensor on the CPU as `dtype`. Throws for one that is no float32
// or int64.
Operator given_fill(const Registry& registry, const std::string& name, const Tensor& tensor,
                    DType dtype);

}  // namespace opdock::host
