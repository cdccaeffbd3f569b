#pragma once

#include "../faulty/faults.hpp"
#include "opdock/pattern.hpp"
#include "opdock/reader.hpp"
#include "opdock/replacement.hpp"

namespace subtle {

using faulty::has;

// For standard operators, which the default kernels judge.
void add_engines(opdock::Registry& r);
// With nothing to compare them to.
void add_own_operators(opdock::Registry& r);

}  // namespace subtle
