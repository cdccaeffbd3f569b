// Products of which one factor has only a few rows or columns.
#pragma once

#include "compute/gemm.hpp"

namespace opdock::cpu {

// Computes the products without packing and returns true, if that is quicker for their shape.
bool multiply_thin(const RunContext& c, const GemmBatch& batch, GemmRoom& room);

}  // namespace opdock::cpu
