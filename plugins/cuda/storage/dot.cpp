// MXNet's dot of dense matrices. sparse_arithmetic.cu has the products with a csr matrix.
#include "compute/gemm.hpp"
#include "opdock/cuda/registry.hpp"

namespace opdock::cuda {
namespace {

class Dot {
 public:
  explicit Dot(const KernelSetup& setup)
      : a_{1, setup.flag("transpose_a")},
        b_{1, setup.flag("transpose_b")},
        precision_(setup.precision()) {}

  void run(const RunContext& c) const {
    const auto factor = [&](int input, const MatMulFactor& view) {
      return Matrices::in(c.input(input), view.of(c.input(input).shape()));
    };
    multiply(c, precision_, factor(0, a_), factor(1, b_), c.output(0));
  }

 private:
  MatMulFactor a_;
  MatMulFactor b_;
  opd_precision precision_;
};

}  // namespace

void add_dot(Registry& r) { add_kernel<Dot>(r, "dot", {kFloat32}).capturable(); }

}  // namespace opdock::cuda
