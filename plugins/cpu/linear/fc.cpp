#include "compute/reduction.hpp"
#include "linear/matrices.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

Shape output_shape(const InferContext& c) {
  const Rows x = Rows::from(c.integer("axis"), c.shape(0));
  const Rows w = Rows::from(c.integer("axis_w"), c.shape(1));
  require(agree(x.width, w.width), "the rows of '", c.input_name(0), "' ", c.shape(0), " have ",
          x.width, " elements, but those of '", c.input_name(1), "' ", c.shape(1), " have ",
          w.width);
  return c.shape(0).slice(0, canonical_axis(c.integer("axis"), c.input(0).rank())).append(w.count);
}

class Factors {
 public:
  explicit Factors(const KernelSetup& setup) : settings_(setup) {}

 protected:
  Matrix inputs(const Tensor& x) const { return matrix_in(x, settings_.inputs(x.shape())); }
  Matrix weights(const Tensor& w) const { return matrix_in(w, settings_.weights(w.shape())); }

 private:
  FcSettings settings_;
};

class FullyConnected : Factors {
 public:
  explicit FullyConnected(const KernelSetup& setup) : Factors(setup) {
    if (setup.input(1).is_constant()) {
      packed_ = pack_constant(setup, 1, weights(setup.input(1)).transposed());
    }
  }

  void run(const RunContext& c) const {
    gemm(c, {inputs(c.input(0)), weights(c.input(1)).transposed(), c.out<float>(0), c.in<float>(2),
             packed_});
  }

 private:
  const float* packed_ = nullptr;
};

class FullyConnectedGradient : Factors {
 public:
  explicit FullyConnectedGradient(const KernelSetup& setup) : Factors(setup) {}

  void run(const RunContext& c) const {
    const Matrix x = inputs(c.input(0));
    const Matrix w = weights(c.input(1));
    const Matrix dy = Matrix::row_major(c.in<float>(2), x.rows, w.rows);
    if (c.wants(2)) gemm(c, {dy, w, c.out<float>(2)});
    if (c.wants(1)) {
      reduce(c, Reduction::sum, dy.data, {dy.rows, dy.columns}, c.out<float>(1), {1, dy.columns});
    }
    if (c.wants(0)) gemm(c, {dy.transposed(), x, c.out<float>(0)});
  }
};

}  // namespace

void add_fc(Registry& r) {
  r.define("FC", "A fully connected layer: X W^T + b.")
      .input("X", "M rows of K.")
      .input("W", "N rows of K.")
      .input("b", "N biases.")
      .output("Y", "X's leading axes, then N.")
      .with(FcSettings::declare)
      .infer([](const InferContext& c) {
        const Shape y = output_shape(c);
        c.expect_count(2, y[y.rank() - 1], "one bias for each output");
        c.output(0, c.dtype(0), y);
      })
      .gradient([](const GradientContext& g) {
        g.emit("FCGradient", {g.input(0), g.input(1), g.output_gradient(0)},
               {g.input_gradient(1), g.input_gradient(2), g.input_gradient(0)});
      });
  r.kernel<FullyConnected>("FC", {kFloat32});

  r.define("FCGradient", "The gradient of FC.")
      .input("X", "As for the forward operator.")
      .input("W", "As for the forward operator.")
      .input("dY", "The gradient of the result.")
      .output("dW", "The gradient of W.")
      .output("db", "The gradient of b.")
      .output("dX", "The gradient of X.", kOptional)
      .with(FcSettings::declare)
      .infer([](const InferContext& c) {
        const Shape y = output_shape(c);
        c.expect_count(2, y.count(), "one for each of Y");
        c.output_like(0, 1);
        c.output(1, c.dtype(1), {y[y.rank() - 1]});
        c.output_like(2, 0);
      });
  r.kernel<FullyConnectedGradient>("FCGradient", {kFloat32}).skips_unread_outputs();
}

}  // namespace opdock::cpu
