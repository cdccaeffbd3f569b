#include <cmath>

#include "compute/broadcast.hpp"
#include "compute/dtypes.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/backward.hpp"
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
      return broadcast(c, power_loop(), operand_shapes(c, rule_), c.input(0), c.input(1),
                       c.output(0));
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
    c.parallel_for(shape.count(), kGrain, [&](int64_t begin, int64_t end) {
      power_loop()(base + begin, false, &exponent_, true, y + begin, end - begin);
    });
  }

 private:
  BroadcastRule rule_;
  float exponent_;
};

double real_power(double base, double exponent) { return std::pow(base, exponent); }

// It wraps around, and a negative power is truncated.
int64_t whole_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1U, square *= square) {
    if ((bits & 1U) != 0) result *= square;
  }
  return static_cast<int64_t>(result);
}

template <class T, auto Function>
void wide_power(const RunContext& c) {
  broadcast(c, plain_loop<T, Function>,
            BroadcastRule::as_numpy(c.input(0).shape(), c.input(1).shape()), c.input(0), c.input(1),
            c.output(0));
}

void expand_power(const Expansion& e) {
  const DType base = e.input(0).dtype();
  const Tensor exponent = e.input(1);
  DType common = is_floating(base) ? wider_float(base) : DType::int64;
  if (!is_floating(base) && is_floating(exponent.dtype())) common = DType::float64;
  if (common != DType::float32 && base == common && exponent.dtype() == common) return;
  const char* a = converted(e, e.in(0), common);
  const char* b = converted(e, e.in(1), common);
  const Tensor known = e.value(b);
  const bool is_number = common == DType::float32 && known.is_constant() && known.count() == 1 &&
                         known.rank() <= e.input(0).rank() && known.has_contents();
  if (is_number) a = converted(e, e.in(0), computing_dtype(e, "Pow", base));
  const char* power = is_number ? e.compute("Pow", {a}, {{"exponent", *known.data<float>()}})
                                : e.compute(common == DType::float32 ? "Pow" : "Pow@2", {a, b});
  e.output(0, converted(e, power, base));
}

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

void differentiate_power(const Backward& b) {
  const char* exponent = b.cast(b.x(1));
  if (b.wants(0)) {
    const char* lower = b("Pow@2", b.x(), b("Sub", exponent, b.number(1)));
    const char* slope = b("Where@2", b.is_zero(exponent), b.number(0), b("Mul", lower, exponent));
    b.give(0, b.sum_like(b("Mul", b.dy(), slope), b.x()));
  }
  if (!b.wants(1)) return;
  const char* slope = b("Where@2", b.is_zero(b.y()), b.y(), b("Mul", b.y(), b("Log", b.x())));
  b.give(1, converted(b, b.sum_like(b("Mul", b.dy(), slope), exponent), b.value(b.x(1)).dtype()));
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

  r.define("Pow@2", "A to the power of B, for any two dtypes.")
      .input("A", "The bases.")
      .input("B", "The exponents, which broadcast with A.")
      .output("Y", "The dtype of A.")
      .expand(expand_power)
      .infer([](const InferContext& c) {
        c.output(0, c.dtype(0), BroadcastRule::as_numpy(c.shape(0), c.shape(1)).result);
      })
      .gradient(backward<differentiate_power>);
  r.kernel<wide_power<double, real_power>>("Pow@2", {kFloat64});
  r.kernel<wide_power<int64_t, whole_power>>("Pow@2", {kInt64});
}

}  // namespace opdock::cpu
