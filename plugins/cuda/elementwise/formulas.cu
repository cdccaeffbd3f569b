// The kernels of the operators in opdock/standard/formulas.
#include "elementwise/formula_functions.hpp"
#include "opdock/cuda/map.hpp"
#include "opdock/cuda/registry.hpp"

namespace opdock::cuda {
namespace {
template <class F>
struct FormulaFunction {
  FormulaConstants constants;

  __device__ float operator()(float x) const {
    return maps::value_of<F>(x, constants.first, constants.second);
  }
  __device__ float operator()(float a, float b) const {
    return maps::gradient_of<F>(a, b, constants.first, constants.second);
  }
};

template <class F>
void launch_formula(const RunContext& c, FormulaConstants constants) {
  if constexpr (maps::kHasGradient<F>) {
    if (c.input_count() == 2) return map_floats<0, 1>(c, FormulaFunction<F>{constants});
  }
  map_floats<0>(c, FormulaFunction<F>{constants});
}

class FormulaKernel {
 public:
  explicit FormulaKernel(const KernelSetup& setup) {
    maps::for_each_formula([&]<class F>(F) {
      if (launch_ != nullptr || !F::kFormula.is_of(setup)) return;
      launch_ = launch_formula<F>;
      constants_ = F::kFormula.constants(setup);
    });
  }
  void run(const RunContext& c) const { launch_(c, constants_); }

 private:
  void (*launch_)(const RunContext&, FormulaConstants) = nullptr;
  FormulaConstants constants_;
};

}  // namespace

void add_formulas(Registry& r) {
  maps::for_each_formula([&]<class F>(F) {
    if (F::kFormula.doc == nullptr) return;
    add_kernel<FormulaKernel>(r, F::kFormula.name, {kFloats}).capturable();
    if (maps::kHasGradient<F>)
      add_kernel<FormulaKernel>(r, r.keep(F::kFormula.gradient_name()), {kFloats}).capturable();
  });
}

}  // namespace opdock::cuda
