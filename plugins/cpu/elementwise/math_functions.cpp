#include "elementwise/unary.hpp"
#include "simd/arithmetic.hpp"

namespace opdock::cpu {
namespace {

using Loops = ActivationLoops;

MapChoice scale(const Node& node) {
  return {arithmetic_loops().multiply.scalar_right, {node.real("scale")}};
}

// For a linear function, which is its own gradient.
void apply_to_gradient(const GradientContext& g) {
  g.emit(g.abi()->type, {g.output_gradient(0)}, {g.input_gradient(0)});
}

// dX = (factor dY) `operation` operand
void emit_scaled(const GradientContext& g, double factor, const char* operation,
                 const char* operand) {
  const char* scaled = g.temporary();
  g.emit_plain("Scale", {g.output_gradient(0)}, {scaled}, {{"scale", factor}});
  g.emit_plain(operation, {scaled, operand}, {g.input_gradient(0)});
}

}  // namespace

void add_math_functions(Registry& r) {
  define_unary<plain<&Loops::negative>>(r, "Negative", "-x.").gradient(apply_to_gradient);
  define_unary<scale>(r, "Scale", "x times a constant.")
      .attribute("scale", 1.0, "The factor.")
      .gradient(apply_to_gradient);

  define_unary<plain<&Loops::abs>>(r, "Abs", "|x|.").gradient([](const GradientContext& g) {
    g.emit("AbsGradient", {g.input(0), g.output_gradient(0)}, {g.input_gradient(0)});
  });
  define_unary_gradient<plain<&Loops::abs_gradient_of_x>>(r, "AbsGradient", "X");

  define_unary<plain<&Loops::exp>>(r, "Exp", "e to the power of x.")
      .gradient([](const GradientContext& g) {
        g.emit_plain("Mul", {g.output(0), g.output_gradient(0)}, {g.input_gradient(0)});
      });
  define_unary<plain<&Loops::log>>(r, "Log", "The natural logarithm.")
      .gradient([](const GradientContext& g) {
        g.emit_plain("Div", {g.output_gradient(0), g.input(0)}, {g.input_gradient(0)});
      });
  define_unary<plain<&Loops::square>>(r, "Sqr", "x squared.")
      .gradient([](const GradientContext& g) { emit_scaled(g, 2, "Mul", g.input(0)); });
  define_unary<plain<&Loops::sqrt>>(r, "Sqrt", "The square root.")
      .gradient([](const GradientContext& g) { emit_scaled(g, 0.5, "Div", g.output(0)); });
}

}  // namespace opdock::cpu
