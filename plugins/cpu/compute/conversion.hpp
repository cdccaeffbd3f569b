// Between dtypes.
#pragma once

#include "opdock/node.hpp"
#include "opdock/standard/cast.hpp"
#include "opdock/tensor.hpp"
#include "simd/typed.hpp"

namespace opdock::cpu {

// Reads an attribute that holds a TensorProto.DataType, as its number or its name.
DType dtype_attribute(const Node& node, const char* name);

CastLoop cast_loop(DType from, DType to);

}  // namespace opdock::cpu
