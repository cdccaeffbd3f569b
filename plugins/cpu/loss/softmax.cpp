#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/rows.hpp"
#include "simd/arithmetic.hpp"
#include "simd/rows.hpp"

namespace opdock::cpu {
namespace {

void infer(const InferContext& c) {
  Rows::from(c.integer("axis"), c.shape(0));
  infer_alike(c);
}

class Softmax {
 public:
  explicit Softmax(const KernelSetup& setup) : axis_(setup.integer("axis")) {}

  void run(const RunContext& c) const {
    const Rows rows = Rows::from(axis_, c.input(0).shape());
    const float* x = c.in<float>(0);
    float* y = c.out<float>(0);
    const auto softmax = row_loops().softmax;
    for_each_row(c, rows.count, rows.width, [&](int64_t row) {
      softmax(x + row * rows.width, y + row * rows.width, rows.width,
              x + std::min(row + 1, rows.count - 1) * rows.width);
    });
  }

 private:
  int64_t axis_;
};

class SoftmaxGradient {
 public:
  explicit SoftmaxGradient(const KernelSetup& setup) : axis_(setup.integer("axis")) {}

  void run(const RunContext& c) const {
    const Rows rows = Rows::from(axis_, c.input(0).shape());
    const ArithmeticLoops& loops = arithmetic_loops();
    const auto dot = row_loops().dot;
    for_each_row(c, rows.count, rows.width, [&](int64_t row) {
      const float* y = c.in<float>(0) + row * rows.width;
      const float* dy = c.in<float>(1) + row * rows.width;
      float* dx = c.out<float>(0) + row * rows.width;
      map(loops.subtract.scalar_right, {dot(y, 0, dy, 0, rows.width)}, {dy}, {dx}, rows.width);
      map(loops.multiply.both, {}, {dx, y}, {dx}, rows.width);
    });
  }

 private:
  int64_t axis_;
};

}  // namespace

void add_softmax(Registry& r) {
  r.define("Softmax", "exp(x) over the sum of exp in its row.")
      .input("X", "Logits.")
      .output("Y", "Probabilities.")
      .with(Rows::declare_axis)
      .may_run_in_place(0, 0)
      .infer(infer)
      .gradient([](const GradientContext& g) {
        g.emit("SoftmaxGradient", {g.output(0), g.output_gradient(0)}, {g.input_gradient(0)});
      });
  r.kernel<Softmax>("Softmax", {kFloat32});

  r.define("SoftmaxGradient", "The gradient of Softmax.")
      .input("Y", "What the forward operator gave.")
      .input("dY", "The gradient of the result.")
      .output("dX", "The gradient of X.")
      .with(Rows::declare_axis)
      .may_run_in_place(1, 0)
      .infer(infer);
  r.kernel<SoftmaxGradient>("SoftmaxGradient", {kFloat32});
}

}  // namespace opdock::cpu
