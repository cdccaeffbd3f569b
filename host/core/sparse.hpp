#pragma once

#include "host/core/value.hpp"

namespace opdock::host {

// Refuses a sparse tensor whose indices are out of range, unsorted or repeated, or whose offsets do
// not cover its values. Kernels rely on that, so it is checked where values enter a workspace.
void check_structure(const Value& value);

}  // namespace opdock::host
