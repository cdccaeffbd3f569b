#include "compute/wide_formulas.hpp"

#include <cmath>

namespace opdock::cpu {
namespace {
namespace in_float64 {

using Real = double;

#define OPDOCK_FORWARD(name) using std::name;
OPDOCK_C_FUNCTIONS(OPDOCK_FORWARD)
#undef OPDOCK_FORWARD
using std::abs;

Real select(bool holds, Real a, Real b) { return holds ? a : b; }
Real sigmoid(Real x) { return (x < 0 ? exp(x) : 1) / (1 + exp(-abs(x))); }
Real normal_cdf(Real x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }
Real normal_density(Real x) {
  return exp(-x * x / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
}

#define OPDOCK_FORMULA [[maybe_unused]] static
#include "opdock/standard/formulas/all.inc"
#undef OPDOCK_FORMULA

}  // namespace in_float64

template <class Test>
WideFormula first_formula(const Test& test) {
  WideFormula found = nullptr;
  in_float64::for_each_formula([&]<class F>(F) {
    if (found == nullptr && test(F::kFormula)) found = in_float64::value_of<F>;
  });
  return found;
}

}  // namespace

WideFormula wide_formula(const Node& node) {
  return first_formula([&](const Formula& formula) { return formula.is_of(node); });
}

WideFormula wide_formula_named(std::string_view name) {
  return first_formula([&](const Formula& formula) {
    return formula.doc != nullptr && formula.plain_name() == name;
  });
}

}  // namespace opdock::cpu
