#include "compute/gemm.hpp"
#include "opdock/cuda/registry.hpp"

namespace opdock::cuda {
namespace {

class MatMul {
 public:
  explicit MatMul(const KernelSetup& setup)
      : a_(MatMulFactor::a(setup)), b_(MatMulFactor::b(setup)), precision_(setup.precision()) {}

  void run(const RunContext& c) const {
    multiply(c, precision_, Matrices::in(c.input(0), a_.of(c.input(0).shape())),
             Matrices::in(c.input(1), b_.of(c.input(1).shape())), c.output(0));
  }

 private:
  MatMulFactor a_;
  MatMulFactor b_;
  opd_precision precision_;
};

struct BatchMatMul : BatchMatMulSettings {
  explicit BatchMatMul(const KernelSetup& setup)
      : BatchMatMulSettings(setup), precision(setup.precision()) {}

  // The two innermost loops of the broadcast are the batch axes of a Gemm.
  void run(const RunContext& c) const {
    const MatrixShape left = a(c.input(0).shape());
    const MatrixShape right = b(c.input(1).shape());
    if (left.columns == 0) return clear_bytes(c, address_of(c.output(0)), c.output(0).byte_size());
    // With one right factor, the left ones are a single tall matrix.
    if (c.input(1).count() == right.count() && !left.is_transposed) {
      return multiply(c, precision,
                      Matrices::in(c.input(0), {c.input(0).count() / left.columns, left.columns}),
                      Matrices::in(c.input(1), right), c.output(0));
    }
    const BroadcastLoops loops(pairs(c.input(0).shape(), c.input(1).shape()));
    Gemm first{Matrices::in(c.input(0), left), Matrices::in(c.input(1), right),
               Matrices::in(c.output(0), {left.rows, right.columns})};
    for (int axis = 0; axis < std::min(loops.sizes.rank(), 2); ++axis) {
      const int loop = loops.innermost() - axis;
      first.counts[axis] = loops.sizes[loop];
      first.a.steps[axis] = loops.a_strides[loop] * left.count();
      first.b.steps[axis] = loops.b_strides[loop] * right.count();
      first.c.steps[axis] = loops.sizes.count(loop + 1) * first.c.shape.count();
    }
    for (int64_t pass = 0; pass < loops.sizes.count(0, loops.innermost());
         pass += first.counts[1]) {
      Gemm part = first;
      part.a = first.a.moved(loops.offset(pass, loops.a_strides) * left.count());
      part.b = first.b.moved(loops.offset(pass, loops.b_strides) * right.count());
      part.c = first.c.moved(pass * first.counts[0] * first.c.shape.count());
      gemm(c, precision, part);
    }
  }

  opd_precision precision;
};

}  // namespace

void add_matmul(Registry& r) {
  for (const DType dtype : kEachFloat) {
    add_kernel<MatMul>(r, "MatMul", {dtype}).capturable();
    add_kernel<BatchMatMul>(r, "BatchMatMul", {dtype}).capturable();
  }
}

}  // namespace opdock::cuda
