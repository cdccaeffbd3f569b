// Products with one matrix of weights: FC, and the fused form that a rewrite makes.
#include "compute/bias.hpp"
#include "compute/lt_product.hpp"
#include "rewrites/names.hpp"

namespace opdock::cuda {
namespace {

// y = epilogue(a b). cuBLASLt does all of it or else none, as the plugin's own pass does all at
// once.
void multiply_and_finish(const RunContext& c, opd_precision precision, const Matrices& a,
                         const Matrices& b, Activation activation) {
  const Epilogue epilogue = Epilogue::of(c, activation);
  const MutableTensor y = c.output(0);
  const bool suits_library = activation == Activation::none ||
                             (activation != Activation::gelu && allows_rounding(precision));
  if (suits_library && !epilogue.is_empty() && a.shape.columns > 0 &&
      std::max({a.shape.rows, a.shape.columns, b.shape.columns}) <= INT32_MAX) {
    const Gemm product{a, b, Matrices::in(y, {a.shape.rows, b.shape.columns})};
    if (LtProduct(product, precision, epilogue.bias ? address_of(*epilogue.bias) : nullptr,
                  activation)
            .run(c))
      return;
  }
  multiply(c, precision, a, b, y);
  apply_epilogue(c, {a.shape.rows, b.shape.columns, 1}, epilogue, y);
}

template <bool IsGradient>
class FullyConnected : FcSettings {
 public:
  explicit FullyConnected(const KernelSetup& setup)
      : FcSettings(setup), precision_(setup.precision()) {}

  void run(const RunContext& c) const {
    const Matrices x = Matrices::in(c.input(0), inputs(c.input(0).shape()));
    const Matrices w = Matrices::in(c.input(1), weights(c.input(1).shape()));
    if (!IsGradient) return multiply_and_finish(c, precision_, x, w.transposed(), Activation::none);
    const Matrices dy = Matrices::in(c.input(2), {x.shape.rows, w.shape.rows});
    if (c.wants(2)) multiply(c, precision_, dy, w, c.output(2));
    if (c.wants(1)) sum_bias_gradient(c, {x.shape.rows, w.shape.rows, 1}, c.input(2), c.output(1));
    if (c.wants(0)) multiply(c, precision_, dy.transposed(), x, c.output(0));
  }

 private:
  opd_precision precision_;
};

class FusedProduct {
 public:
  explicit FusedProduct(const KernelSetup& setup)
      : is_transposed_(setup.flag("trans_b")),
        activation_(activation_of(setup)),
        precision_(setup.precision()) {}

  static void infer(const InferContext& c) {
    c.expect_least_rank(0, 1);
    const Shape x = c.shape(0);
    const int last = x.rank() - 1;
    const int inner = c.flag("trans_b") ? 1 : 0;
    c.expect_shape(1, Shape::filled(2, kUnknown).with(inner, x[last]));
    const int64_t columns = c.shape(1)[1 - inner];
    if (c.has_input(2)) c.expect_count(2, columns, "one for each column");
    c.output(0, c.dtype(0), x.with(last, columns));
  }

  void run(const RunContext& c) const {
    const Rows rows = Rows::from(-1, c.input(0).shape());
    const MatrixShape w =
        MatrixShape{c.input(1).dim(0), c.input(1).dim(1)}.transposed(is_transposed_);
    multiply_and_finish(c, precision_, Matrices::in(c.input(0), {rows.count, rows.width}),
                        Matrices::in(c.input(1), w), activation_);
  }

 private:
  bool is_transposed_;
  Activation activation_;
  opd_precision precision_;
};

}  // namespace

void add_fc(Registry& r) {
  r.define(kFusedProduct, "activation(X W + b). A rewrite makes it.")
      .input("X", "Its last axis is multiplied.")
      .input("W", "A matrix.")
      .input("b", "One for each column of the result.", kSkippable)
      .output("Y", "X, with the columns of W as its last axis.")
      .attribute("trans_b", 0, "Transpose W.")
      .with(declare_activation)
      .infer(FusedProduct::infer)
      .forbid_gradient();
  for (const DType dtype : kEachFloat) {
    add_kernel<FusedProduct>(r, kFusedProduct, {dtype}).capturable();
    add_kernel<FullyConnected<false>>(r, "FC", {dtype}).capturable();
    add_kernel<FullyConnected<true>>(r, "FCGradient", {dtype}).capturable().skips_unread_outputs();
  }
}

}  // namespace opdock::cuda
