// The definitions of the operators in opdock/standard/formulas, and their kernels.
#include "simd/formulas.hpp"

#include "compute/parallel.hpp"
#include "compute/wide_formulas.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/widen.hpp"

namespace opdock::cpu {
namespace {

class FormulaKernel {
 public:
  explicit FormulaKernel(const KernelSetup& setup) {
    const FormulaLoops& loops = *find_formula(setup);
    const FormulaConstants constants = loops.formula->constants(setup);
    loop_ = setup.input_count() == 1 ? loops.value : loops.gradient;
    scalars_ = {constants.first, constants.second};
  }

  void run(const RunContext& c) const {
    const MutableTensor y = c.output(0);
    parallel_map(c, loop_, scalars_, {c.input(0).data<float>(), c.in<float>(1)}, {y.data<float>()},
                 y.count());
  }

 private:
  ScalarLoop loop_;
  Scalars scalars_;
};

class WideFormulaKernel {
 public:
  explicit WideFormulaKernel(const KernelSetup& setup)
      : formula_(wide_formula(setup)), constants_(find_formula(setup)->formula->constants(setup)) {}

  void run(const RunContext& c) const {
    const auto* x = c.in<double>(0);
    auto* y = c.out<double>(0);
    for_each_row(c, c.output(0).count(), 8,
                 [&](int64_t i) { y[i] = formula_(x[i], constants_.first, constants_.second); });
  }

 private:
  WideFormula formula_;
  FormulaConstants constants_;
};

// Integers go by way of float64, but for the formulas whose results that could round.
void expand_formula(const Expansion& e) {
  const DType dtype = e.input(0).dtype();
  if (dtype == DType::none || dtype == DType::boolean || is_floating(dtype)) return widen_floats(e);
  const char* x = e.in(0);
  const auto negative = [&] { return e.compute("Sub", {scalar(e, 0, dtype), x}); };
  if (e.type() == "Negative") return e.output(0, negative());
  if (e.type() == "Relu") return e.output(0, e.compute("Maximum@2", {x, scalar(e, 0, dtype)}));
  if (e.type() == "Abs")
    return e.output(0, is_unsigned(dtype) ? x : e.compute("Maximum@2", {x, negative()}));
  if (e.type() == "Sign@2" || e.type() == "Erf@2" || e.type() == "Shrink@2")
    compute_wider(e, [](DType) { return DType::float64; });
}

template <GradientInputs Inputs>
void emit_formula_gradient(const GradientContext& g) {
  Names inputs{Inputs == GradientInputs::y_dy ? g.output(0) : g.input(0), g.output_gradient(0)};
  if (Inputs == GradientInputs::dy_x) std::swap(inputs[0], inputs[1]);
  g.emit(find_formula(g)->formula->gradient_name().c_str(), inputs, {g.input_gradient(0)});
}

Definition& define_formula(Registry& r, const char* name, const char* doc, const Formula& formula) {
  r.kernel<FormulaKernel>(name, {kFloat32});
  return r.define(name, doc).with(formula.declare).elementwise().infer(infer_alike);
}

void add_formula_gradient(Registry& r, const Formula& formula) {
  Definition& definition =
      define_formula(r, r.keep(formula.gradient_name()),
                     r.keep(concat("The gradient of ", formula.plain_name(), ".")), formula);
  const GradientInputs inputs = formula.gradient_inputs;
  if (inputs == GradientInputs::y_dy) definition.input("Y", "The forward operator's result.");
  if (inputs == GradientInputs::x_dy) definition.input("X", "The forward operator's input.");
  definition.input("dY", "The gradient of the result.");
  if (inputs == GradientInputs::dy_x) definition.input("X", "The forward operator's input.");
  definition.output("dX", "The gradient of X.").may_run_in_place(1, 0).may_run_in_place(0, 0);
}

}  // namespace

void add_formulas(Registry& r) {
  constexpr std::array kMakers{emit_formula_gradient<GradientInputs::y_dy>,
                               emit_formula_gradient<GradientInputs::x_dy>,
                               emit_formula_gradient<GradientInputs::dy_x>};
  for (const FormulaLoops& loops : formula_loops()) {
    const Formula& formula = *loops.formula;
    if (formula.doc == nullptr) continue;
    Definition& definition = define_formula(r, formula.name, formula.doc, formula)
                                 .input("X", "Any shape.")
                                 .output("Y", "The shape of X.")
                                 .may_run_in_place(0, 0)
                                 .expand(expand_formula);
    r.kernel<WideFormulaKernel>(formula.name, {kFloat64});
    if (formula.differentiate != nullptr) definition.gradient(formula.differentiate);
    if (loops.gradient == nullptr) continue;
    if (formula.differentiate == nullptr)
      definition.gradient(kMakers[static_cast<size_t>(formula.gradient_inputs)]);
    add_formula_gradient(r, formula);
  }
}

}  // namespace opdock::cpu
