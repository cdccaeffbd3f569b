#include <cmath>

#include "compute/broadcast.hpp"
#include "compute/indices.hpp"
#include "compute/parallel.hpp"
#include "compute/reduction.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/loss.hpp"
#include "simd/activations.hpp"
#include "simd/arithmetic.hpp"

namespace opdock::cpu {
namespace {

int64_t expect_one_label_per_row(const InferContext& c) {
  const int64_t rows = labelled_rows(c.shape(0)).count;
  c.expect_count(1, rows, "one label for each row");
  return rows;
}

void label_cross_entropy(const RunContext& c) {
  const Rows rows = labelled_rows(c.input(0).shape());
  const IndexList labels = checked_indices(c.input(1), rows.width, "label");
  const float* p = c.in<float>(0);
  float* y = c.out<float>(0);
  for_each_row(c, rows.count, 16, [&](int64_t row) {
    y[row] = -std::log(std::max(p[row * rows.width + labels[row]], kLeastProbability));
  });
}

void label_cross_entropy_gradient(const RunContext& c) {
  const Rows rows = labelled_rows(c.input(0).shape());
  const IndexList labels = checked_indices(c.input(1), rows.width, "label");
  zero(c, c.output(0));
  for_each_row(c, rows.count, 16, [&](int64_t row) {
    const int64_t at = row * rows.width + labels[row];
    c.out<float>(0)[at] = -c.in<float>(2)[row] / std::max(c.in<float>(0)[at], kLeastProbability);
  });
}

// The loss is a mean over the last axis.
Shape without_last_axis(const Shape& shape) {
  return shape.slice(0, std::max(shape.rank() - 1, 0));
}

void declare_variants(Definition& definition) {
  definition.attribute("log_D_trick", 0, "Not supported.")
      .attribute("unjoined_lr_loss", 0, "Not supported.");
}

void refuse_variants(const Node& node) {
  require(!node.flag("log_D_trick") && !node.flag("unjoined_lr_loss"),
          "log_D_trick and unjoined_lr_loss are not supported");
}

void sigmoid_cross_entropy(const RunContext& c) {
  const int64_t count = c.input(0).count();
  const int64_t rows = c.output(0).count();
  const int64_t width = count / rows;
  auto* losses = c.scratch<float>(count);
  float* y = c.out<float>(0);
  parallel_map(c, activation_loops().logistic_loss, {}, {c.in<float>(0), c.in<float>(1)}, {losses},
               count);
  reduce(c, Reduction::sum, losses, {rows, width}, y, {rows, 1});
  parallel_map(c, arithmetic_loops().divide.scalar_right,
               {static_cast<float>(std::max<int64_t>(width, 1))}, {y}, {y}, rows);
}

void sigmoid_cross_entropy_gradient(const RunContext& c) {
  const int64_t rows = c.input(0).count();
  const int64_t width = c.input(1).count() / rows;
  const BinaryLoops& loops = arithmetic_loops().multiply;
  float* dx = c.out<float>(0);
  parallel_map(c, activation_loops().logistic_loss_gradient, {1 / static_cast<float>(width)},
               {c.in<float>(1), c.in<float>(2)}, {dx}, rows * width);
  broadcast(c, loops, {{rows, width}, {rows, 1}, {rows, width}}, dx, c.in<float>(0), dx);
}

}  // namespace

void add_cross_entropy(Registry& r) {
  r.define("LabelCrossEntropy", "-log(max(p, 1e-20)) of each row's labelled class.")
      .input("X", "Probabilities, N x D.")
      .input("label", "A class for each row.")
      .output("Y", "N losses.")
      .infer([](const InferContext& c) { c.output(0, c.dtype(0), {expect_one_label_per_row(c)}); })
      .gradient([](const GradientContext& g) {
        g.emit("LabelCrossEntropyGradient", {g.input(0), g.input(1), g.output_gradient(0)},
               {g.input_gradient(0)});
      });
  r.kernel<label_cross_entropy>("LabelCrossEntropy", {kFloat32, kIndex});

  r.define("LabelCrossEntropyGradient", "The gradient of LabelCrossEntropy.")
      .input("X", "As for the forward operator.")
      .input("label", "As for the forward operator.")
      .input("dY", "The gradient of the result.")
      .output("dX", "The gradient of X.")
      .infer([](const InferContext& c) {
        c.expect_count(2, expect_one_label_per_row(c), "one for each row");
        c.output_like(0, 0);
      });
  r.kernel<label_cross_entropy_gradient>("LabelCrossEntropyGradient", {kFloat32, kIndex, kFloat32});

  r.define("SigmoidCrossEntropyWithLogits",
           "The binary cross entropy of sigmoid(logits), averaged over the last axis.")
      .input("logits", "Any shape, with the classes last.")
      .input("targets", "Probabilities, in the shape of the logits.")
      .output("Y", "That shape without its last axis.")
      .with(declare_variants)
      .infer([](const InferContext& c) {
        refuse_variants(c);
        c.expect_like(1, 0);
        c.output(0, c.dtype(0), without_last_axis(c.shape(0)));
      })
      .gradient([](const GradientContext& g) {
        g.emit("SigmoidCrossEntropyWithLogitsGradient",
               {g.output_gradient(0), g.input(0), g.input(1)}, {g.input_gradient(0)});
      });
  r.kernel<sigmoid_cross_entropy>("SigmoidCrossEntropyWithLogits", {kFloat32});

  r.define("SigmoidCrossEntropyWithLogitsGradient",
           "The gradient of SigmoidCrossEntropyWithLogits.")
      .input("dY", "The gradient of the result.")
      .input("logits", "As for the forward operator.")
      .input("targets", "As for the forward operator.")
      .output("dlogits", "The gradient of logits.")
      .with(declare_variants)
      .infer([](const InferContext& c) {
        refuse_variants(c);
        c.expect_like(2, 1);
        c.expect_count(0, without_last_axis(c.shape(1)).count(), "one for each row");
        c.output_like(0, 1);
      });
  r.kernel<sigmoid_cross_entropy_gradient>("SigmoidCrossEntropyWithLogitsGradient", {kFloat32});
}

}  // namespace opdock::cpu
