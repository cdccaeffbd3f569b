// MakeTwoClass, which lets LabelCrossEntropy take one probability.
#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

void make_two_class(const RunContext& c) {
  const float* x = c.in<float>(0);
  float* y = c.out<float>(0);
  for (int64_t i = 0, count = c.input(0).count(); i < count; ++i) {
    y[2 * i] = 1 - x[i];
    y[2 * i + 1] = x[i];
  }
}

void two_class_gradient(const RunContext& c) {
  const float* dy = c.in<float>(0);
  float* dx = c.out<float>(0);
  for (int64_t i = 0, count = c.output(0).count(); i < count; ++i)
    dx[i] = dy[2 * i + 1] - dy[2 * i];
}

}  // namespace

void add_two_class(Registry& r) {
  r.define("MakeTwoClass@2", "The probabilities of both classes, from that of the second.")
      .input("X", "Probabilities.")
      .output("Y", "1 - X and X, on a new last axis.")
      .infer([](const InferContext& c) { c.output(0, DType::float32, c.shape(0).append(2)); })
      .gradient([](const GradientContext& g) {
        g.emit("MakeTwoClassGradient@2", {g.output_gradient(0)}, {g.input_gradient(0)});
      });
  r.kernel<make_two_class>("MakeTwoClass@2", {kFloat32});

  r.define("MakeTwoClassGradient@2", "The gradient of MakeTwoClass.")
      .input("dY", "The gradient of the result, whose last axis is 2.")
      .output("dX", "The gradient of X.")
      .infer([](const InferContext& c) {
        c.expect_least_rank(0, 1);
        const Shape shape = c.shape(0).slice(0, c.input(0).rank() - 1);
        c.expect_shape(0, Shape(shape).append(2));
        c.output(0, DType::float32, shape);
      });
  r.kernel<two_class_gradient>("MakeTwoClassGradient@2", {kFloat32});
}

}  // namespace opdock::cpu
