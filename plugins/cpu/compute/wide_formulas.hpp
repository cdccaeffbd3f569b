// The SDK's formulas in float64.
#pragma once

#include "opdock/standard/formula.hpp"

namespace opdock::cpu {

using WideFormula = double (*)(double x, double first, double second);

// For one that exists.
WideFormula wide_formula(const Node& node);
WideFormula wide_formula_named(std::string_view name);

}  // namespace opdock::cpu
