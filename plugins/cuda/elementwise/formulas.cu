// The kernels of the operators in opdock/standard/formulas.
#include "opdock/cuda/map.hpp"
#include "opdock/cuda/registry.hpp"
#include "opdock/standard/formula.hpp"

namespace opdock::cuda {
namespace {
namespace formulas {

using Real = float;

__device__ Real select(bool holds, Real a, Real b) { return holds ? a : b; }
__device__ Real abs(Real x) { return fabsf(x); }
#define OPDOCK_FORWARD(name) \
  __device__ Real name(Real x) { return name##f(x); }
OPDOCK_C_FUNCTIONS(OPDOCK_FORWARD)
#undef OPDOCK_FORWARD
__device__ Real sigmoid(Real x) { return 1 / (1 + expf(-x)); }

constexpr float kHalfRoot = 1 / std::numbers::sqrt2_v<float>;
constexpr float kPeak = std::numbers::inv_sqrtpi_v<float> * kHalfRoot;
__device__ Real normal_cdf(Real x) { return 0.5F + 0.5F * erff(kHalfRoot * x); }
__device__ Real normal_density(Real x) { return kPeak * expf(-0.5F * x * x); }

#define OPDOCK_FORMULA static __device__
#include "opdock/standard/formulas/all.inc"
#undef OPDOCK_FORMULA

}  // namespace formulas

template <class F>
struct FormulaFunction {
  FormulaConstants constants;

  __device__ float operator()(float x) const {
    return formulas::value_of<F>(x, constants.first, constants.second);
  }
  __device__ float operator()(float a, float b) const {
    return formulas::gradient_of<F>(a, b, constants.first, constants.second);
  }
};

template <class F>
void launch_formula(const RunContext& c, FormulaConstants constants) {
  if constexpr (formulas::kHasGradient<F>) {
    if (c.input_count() == 2) return map_floats<0, 1>(c, FormulaFunction<F>{constants});
  }
  map_floats<0>(c, FormulaFunction<F>{constants});
}

class FormulaKernel {
 public:
  explicit FormulaKernel(const KernelSetup& setup) {
    formulas::for_each_formula([&]<class F>(F) {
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
  formulas::for_each_formula([&]<class F>(F) {
    if (F::kFormula.doc == nullptr) return;
    add_kernel<FormulaKernel>(r, F::kFormula.name, {kFloats}).capturable();
    if (formulas::kHasGradient<F>)
      add_kernel<FormulaKernel>(r, r.keep(F::kFormula.gradient_name()), {kFloats}).capturable();
  });
}

}  // namespace opdock::cuda
