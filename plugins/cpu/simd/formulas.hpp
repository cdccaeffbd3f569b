// The SDK's formulas as vector loops.
#pragma once

#include <span>

#include "opdock/standard/formula.hpp"
#include "simd/map.hpp"

namespace opdock::cpu {

// The formula's constants are the scalars a and b.
struct FormulaLoops {
  const Formula* formula;
  ScalarLoop value;
  ScalarLoop gradient;  // null if it has no formula for that
};

std::span<const FormulaLoops> formula_loops();

// Those of the operator, or of its gradient. Null for any other node.
const FormulaLoops* find_formula(const Node& node);
// The value of one that exists, in its first form.
ScalarLoop formula_named(std::string_view name);

}  // namespace opdock::cpu
