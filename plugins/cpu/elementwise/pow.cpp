#include "compute/broadcast.hpp"
#include "opdock/plugin.hpp"
#include "simd/activations.hpp"

namespace opdock::cpu {
namespace {

class Pow {
 public:
  explicit Pow(const KernelSetup& setup)
      : rule_(setup), exponent_(setup.input_count() == 1 ? setup.real("exponent") : 0) {}

  static void infer(const InferContext& c) {
    require((c.input_count() == 2) != c.has("exponent"),
            "give the exponent either as an input or as an attribute");
    c.output(
        0, c.dtype(0),
        c.input_count() == 1 ? c.shape(0) : BroadcastRule(c).apply(c.shape(0), c.shape(1)).result);
  }

  void run(const RunContext& c) const {
    const float* base = c.in<float>(0);
    float* y = c.out<float>(0);
    const Shape shape = c.input(0).shape();
    if (c.input_count() == 2)
      return broadcast(c, power_loop(), rule_.apply(shape, c.input(1).shape()), base,
                       c.in<float>(1), y);
    const auto apply = [&](ScalarLoop loop) {
      parallel_map(c, loop, {1}, {base}, {y}, shape.count());
    };
    if (exponent_ == 1) return parallel_copy(c, base, y, shape.count());
    if (exponent_ == 2) return apply(activation_loops().square);
    if (exponent_ == 0.5F) return apply(activation_loops().sqrt);
    if (exponent_ == -1) return apply(arithmetic_loops().divide.scalar_left);
    if (exponent_ == 3) return apply(activation_loops().cube);
    if (exponent_ == -0.5F) return apply(activation_loops().inverse_sqrt);
    if (exponent_ == -2) return apply(activation_loops().inverse_square);
    broadcast(c, power_loop(), BroadcastRule::as_numpy(shape, {}), base, &exponent_, y);
  }

 private:
  BroadcastRule rule_;
  float exponent_;
};

void gradient_of_constant_power(const GradientContext& g) {
  const float exponent = g.real("exponent");
  const char* power = g.temporary();
  // With an exponent of 0, the power -1 would make 0 times infinity at 0.
  g.emit_plain("Pow", {g.input(0)}, {power}, {{"exponent", exponent == 0 ? 0 : exponent - 1}});
  g.emit_plain("Mul", {power, g.output_gradient(0)}, {power});
  g.emit_plain("Scale", {power}, {g.input_gradient(0)}, {{"scale", exponent}});
}

void gradient(const GradientContext& g) {
  if (g.input_count() == 1) return gradient_of_constant_power(g);
  const char* a = g.input(0);
  const char* b = g.input(1);
  // The gradient of an addition sums terms back to each operand's shape.
  const char* lower = g.temporary();
  const char* terms = g.temporary();
  g.emit_plain("ConstantFill", {b}, {lower}, {{"value", 1.0}});
  g.emit_plain("Sub", {b, lower}, {lower});
  g.emit("Pow", {a, lower}, {terms});
  g.emit("Mul", {terms, b}, {terms});
  g.emit_plain("Mul", {terms, g.output_gradient(0)}, {terms});
  g.emit("AddGradient", {terms, a, b}, {g.input_gradient(0), g.temporary()});
  if (!g.wants(1)) return;
  g.emit_plain("Log", {a}, {terms});
  g.emit_plain("Mul", {terms, g.output(0)}, {terms});
  g.emit_plain("Mul", {terms, g.output_gradient(0)}, {terms});
  g.emit("AddGradient", {terms, a, b}, {g.temporary(), g.input_gradient(1)});
}

}  // namespace

void add_pow(Registry& r) {
  r.define("Pow", "A to the power of B, or of `exponent`.")
      .input("A", "The bases.")
      .input("B", "The exponents, which broadcast with A.", kOptional)
      .output("Y", "The powers.")
      .optional("exponent", AttributeType::real, "In place of B.")
      .with(BroadcastRule::declare)
      .may_run_in_place(0, 0)
      .may_run_in_place(1, 0)
      .elementwise()
      .infer(Pow::infer)
      .gradient(gradient);
  r.kernel<Pow>("Pow", {kFloat32});
}

}  // namespace opdock::cpu
