// Functions of one tensor, their gradients, and Cast.
#include "compute/arrays.hpp"
#include "opdock/standard/elementwise.hpp"
#include "runtime/formulas.hpp"

namespace opdock::opencl {
namespace {

constexpr KernelName kCast{"elements.cl", "cast"};

static_assert(OPD_INT8 % 256 == kSigned && OPD_UINT8 % 256 == kUnsigned &&
              OPD_FLOAT32 % 256 == kFloating && OPD_BOOL % 256 == kBoolean);

MapFunction formula_of(const Node& node) {
  const std::span<const TranslatedFormula> all = translated_formulas();
  const auto found =
      std::ranges::find_if(all, [&](const auto& one) { return one.formula->is_of(node); });
  const FormulaConstants constants = found->formula->constants(node);
  return {kFirstFormula + 2 * static_cast<int>(found - all.begin()) + node.input_count() - 1,
          constants.first, constants.second};
}

struct Map {
  explicit Map(const KernelSetup& setup) : applied(formula_of(setup)) {}
  void run(const Run& c) const { map(c, applied, c.output(0).count(), c.out(0), c.in(0), c.in(1)); }
  MapFunction applied;
};

struct PRelu {
  explicit PRelu(const KernelSetup& setup) : order(order_of(setup)) {}
  void run(const Run& c) const {
    const Broadcast shapes = prelu_shapes(c.input(0), c.input(1), order);
    map(c, {kPRelu}, shapes.a, c.out(0), {c.in(0), shapes.a}, {c.in(1), shapes.b});
  }
  Order order;
};

// Y, dY, X, slope
struct PReluGradient : PRelu {
  using PRelu::PRelu;
  void run(const Run& c) const {
    const Broadcast shapes = prelu_shapes(c.input(2), c.input(3), order);
    const Shape& full = shapes.a;
    // dX serves as scratch memory until its turn.
    map(c, {kPReluSlopeTerm}, full.count(), c.out(0), c.in(2), c.in(1));
    reduce(c, kSum, Operand{c.out(0), full}, Operand{c.out(1), shapes.b});
    map(c, {kPReluGradient}, full, c.out(0), {c.in(2), full}, {c.in(1), full}, {c.in(3), shapes.b});
  }
};

struct Cast {
  explicit Cast(const KernelSetup& setup)
      : from(setup.input(0).dtype()), to(setup.output(0).dtype()) {
    for (const DType dtype : {DType::float64, DType::bfloat16, DType::uint32, DType::uint64}) {
      if (from == dtype || to == dtype) decline("the OpenCL kernels do not compute with ", dtype);
    }
  }
  void run(const Run& c) const {
    const int64_t count = c.output(0).count();
    c.launch(kCast, count, {count, from, to, c.in(0), c.out(0)});
  }
  DType from;
  DType to;
};

}  // namespace

void add_functions(Registry& r) {
  for (const auto& [formula, has_gradient] : translated_formulas()) {
    if (formula->doc == nullptr) continue;
    add_kernel<Map>(r, formula->name, {kFloat32});
    if (has_gradient) add_kernel<Map>(r, r.keep(formula->gradient_name()), {kFloat32});
  }
  add_kernel<PRelu>(r, "PRelu", {kFloat32});
  add_kernel<PReluGradient>(r, "PReluGradient", {kFloat32});
  add_kernel<Cast>(r, "Cast", {kAnyDType});
}

}  // namespace opdock::opencl
