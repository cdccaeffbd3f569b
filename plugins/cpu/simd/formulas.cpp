#include "simd/formulas.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/formulas.cpp"
#include <hwy/foreach_target.h>

#include "simd/c_functions-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {
namespace {
namespace formulas {

struct Real {
  V lanes;

  // NOLINTBEGIN(google-explicit-constructor)
  HWY_INLINE Real(V vector) : lanes(vector) {}
  HWY_INLINE Real(float number) : lanes(splat(number)) {}
  // NOLINTEND(google-explicit-constructor)
};

HWY_INLINE Real operator+(Real a, Real b) { return hn::Add(a.lanes, b.lanes); }
HWY_INLINE Real operator-(Real a, Real b) { return hn::Sub(a.lanes, b.lanes); }
HWY_INLINE Real operator*(Real a, Real b) { return hn::Mul(a.lanes, b.lanes); }
HWY_INLINE Real operator/(Real a, Real b) { return hn::Div(a.lanes, b.lanes); }
HWY_INLINE Real operator-(Real x) { return hn::Neg(x.lanes); }
HWY_INLINE hn::Mask<Tag> operator<(Real a, Real b) { return hn::Lt(a.lanes, b.lanes); }
HWY_INLINE hn::Mask<Tag> operator>(Real a, Real b) { return hn::Gt(a.lanes, b.lanes); }
HWY_INLINE Real select(hn::Mask<Tag> holds, Real a, Real b) {
  return hn::IfThenElse(holds, a.lanes, b.lanes);
}

namespace vectors = opdock::cpu::HWY_NAMESPACE;
HWY_INLINE Real abs(Real x) { return hn::Abs(x.lanes); }
#define OPDOCK_FORWARD(name) \
  HWY_INLINE Real name(Real x) { return vectors::name(x.lanes); }
OPDOCK_C_FUNCTIONS(OPDOCK_FORWARD)
OPDOCK_FORWARD(sigmoid)
OPDOCK_FORWARD(normal_cdf)
OPDOCK_FORWARD(normal_density)
#undef OPDOCK_FORWARD

#define OPDOCK_FORMULA static HWY_INLINE
#include "opdock/standard/formulas/all.inc"
#undef OPDOCK_FORMULA

template <class F>
HWY_INLINE V value_rule(const Scalars& s, V x) {
  return value_of<F>(x, s.a, s.b).lanes;
}

template <class F>
HWY_INLINE V gradient_rule(const Scalars& s, V a, V b) {
  return gradient_of<F>(a, b, s.a, s.b).lanes;
}

}  // namespace formulas

std::vector<FormulaLoops> all_loops() {
  std::vector<FormulaLoops> all;
  formulas::for_each_formula([&]<class F>(F) {
    all.push_back({&F::kFormula, kMap<formulas::value_rule<F>>, nullptr});
    if constexpr (formulas::kHasGradient<F>) all.back().gradient = kMap<formulas::gradient_rule<F>>;
  });
  return all;
}

std::span<const FormulaLoops> table() {
  static const std::vector<FormulaLoops> all = all_loops();
  return all;
}

}  // namespace
}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdock::cpu {
HWY_EXPORT(table);
std::span<const FormulaLoops> formula_loops() { return HWY_DYNAMIC_DISPATCH(table)(); }

const FormulaLoops* find_formula(const Node& node) {
  for (const FormulaLoops& loops : formula_loops()) {
    if (loops.formula->is_of(node)) return &loops;
  }
  return nullptr;
}

ScalarLoop formula_named(std::string_view name) {
  const std::span<const FormulaLoops> all = formula_loops();
  return std::ranges::find_if(all,
                              [&](const FormulaLoops& loops) {
                                return loops.formula->doc != nullptr &&
                                       loops.formula->plain_name() == name;
                              })
      ->value;
}
}  // namespace opdock::cpu
#endif
