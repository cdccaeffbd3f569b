// The operators in opdock/standard/formulas, translated to OpenCL C.
#pragma once

#include <span>

#include "opdock/standard/formula.hpp"

namespace opdock::opencl {

struct TranslatedFormula {
  const Formula* formula;
  bool has_gradient;
};

std::span<const TranslatedFormula> translated_formulas();

// Defines `float formula(int number, float a, float b, float s, float t)`. Formula i has the number
// 2 i, and its gradient the next. a and b are the inputs, and s and t the constants.
std::string formula_source();

}  // namespace opdock::opencl
