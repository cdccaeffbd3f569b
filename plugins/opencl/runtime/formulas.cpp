// A formula is run on Reals that hold the text of an expression, and so writes its own source.
#include "runtime/formulas.hpp"

#include <bit>

namespace opdock::opencl {
namespace {
namespace formulas {

// What is used twice is written twice, and left to the compiler to compute once.
struct Real {
  std::string text;

  explicit Real(std::string expression) : text(std::move(expression)) {}
  // NOLINTNEXTLINE(google-explicit-constructor)
  Real(float number) : text(concat("as_float(", std::bit_cast<uint32_t>(number), "u)")) {}
};

Real infix(const Real& a, const char* sign, const Real& b) {
  return Real(concat("(", a.text, sign, b.text, ")"));
}
Real call(const char* function, const Real& x) { return Real(concat(function, "(", x.text, ")")); }

Real operator+(const Real& a, const Real& b) { return infix(a, " + ", b); }
Real operator-(const Real& a, const Real& b) { return infix(a, " - ", b); }
Real operator*(const Real& a, const Real& b) { return infix(a, " * ", b); }
Real operator/(const Real& a, const Real& b) { return infix(a, " / ", b); }
Real operator<(const Real& a, const Real& b) { return infix(a, " < ", b); }
Real operator>(const Real& a, const Real& b) { return infix(a, " > ", b); }
Real operator-(const Real& x) { return call(" -", x); }
Real select(const Real& holds, const Real& a, const Real& b) {
  return Real(concat("(", holds.text, " ? ", a.text, " : ", b.text, ")"));
}
Real abs(const Real& x) { return call("fabs", x); }
#define OPDOCK_FORWARD(name) \
  Real name(const Real& x) { return call(#name, x); }
OPDOCK_C_FUNCTIONS(OPDOCK_FORWARD)
#undef OPDOCK_FORWARD
// These three are in map.cl.
Real sigmoid(const Real& x) { return call("sigmoid", x); }
Real normal_cdf(const Real& x) { return call("normal_cdf", x); }
Real normal_density(const Real& x) { return call("normal_density", x); }

#define OPDOCK_FORMULA static
#include "opdock/standard/formulas/all.inc"
#undef OPDOCK_FORMULA

}  // namespace formulas
}  // namespace

std::span<const TranslatedFormula> translated_formulas() {
  static const std::vector<TranslatedFormula> all = [] {
    std::vector<TranslatedFormula> list;
    formulas::for_each_formula([&]<class F>(F) {
      list.push_back({&F::kFormula, formulas::kHasGradient<F>});
    });
    return list;
  }();
  return all;
}

std::string formula_source() {
  using formulas::Real;
  const Real a("a"), b("b"), s("s"), t("t");  // NOLINT(readability-isolate-declaration)
  std::string source =
      "float formula(int number, float a, float b, float s, float t) {\n  switch (number) {\n";
  int number = 0;
  formulas::for_each_formula([&]<class F>(F) {
    source += concat("    case ", number, ": return ", formulas::value_of<F>(a, s, t).text, ";\n");
    if constexpr (formulas::kHasGradient<F>)
      source += concat("    case ", number + 1, ": return ",
                       formulas::gradient_of<F>(a, b, s, t).text, ";\n");
    number += 2;
  });
  return source + "  }\n  return NAN;\n}\n";
}

}  // namespace opdock::opencl
