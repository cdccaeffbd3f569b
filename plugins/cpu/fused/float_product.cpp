#include "compute/dtypes.hpp"
#include "fused/product_blocks.hpp"
#include "inference/panels.hpp"

namespace opdock::cpu {
namespace {

class FloatProduct {
 public:
  explicit FloatProduct(const KernelSetup& setup) : program_(setup, kProductOperands, true) {
    const Tensor w = setup.input(kWeights);
    if (!w.is_constant()) decline("its weights must be constants");
    panels_ = pack_constant(
        setup, kWeights,
        Matrix::row_major(w.data<float>(), w.dim(0), w.dim(1)).transposed(setup.flag("trans_b")));
  }

  static void infer(const InferContext& c) { infer_weighted_product(c, shape_by_matrix(c)); }

  void run(const RunContext& c) const {
    const int64_t depth = c.input(kLeft).dim(-1);
    const float* end = panels_ + packed_size(depth, c.output(0).dim(-1));
    const float* bias = c.in<float>(kProductBias);
    ProductBlocks(c, depth).run(program_, [&](const ProductBlock& b) {
      multiply_streaming({.rows = b.rows,
                          .columns = b.columns,
                          .depth = depth,
                          .a = c.in<float>(kLeft) + b.row * depth,
                          .a_stride = depth,
                          .panels = panels_ + b.column * depth,
                          .c = b.c,
                          .c_stride = b.stride,
                          .bias = bias == nullptr ? nullptr : bias + b.column},
                         end);
    });
  }

 private:
  Program program_;
  const float* panels_;
};

}  // namespace

void add_float_product(Registry& r) {
  define_weighted_product(
      r, kFloatProduct,
      "MatMul with a constant matrix, and the operators after it. A rewrite makes it.")
      .attribute("trans_b", 0, "W is transposed.")
      .infer(FloatProduct::infer);
  r.kernel<FloatProduct>(kFloatProduct, {kFloat32, kFloat32, kFloat32, kFloat32, kFloat32, kFloat32,
                                         kFloat32 | kBytes});
}

}  // namespace opdock::cpu
