#include "compute/broadcast.hpp"
#include "compute/parallel.hpp"
#include "compute/reduction.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/channels.hpp"
#include "opdock/standard/elementwise.hpp"
#include "simd/activations.hpp"

namespace opdock::cpu {
namespace {

void expect_slopes(const InferContext& c, int x, int slope) {
  if (agree(c.input(slope).count(), 1)) return;
  c.expect_count(slope, ChannelLayout::of(c.shape(x), order_of(c)).channels,
                 "one for each channel, or one for all");
}

class PRelu {
 public:
  explicit PRelu(const KernelSetup& setup) : order_(order_of(setup)) {}

  void run(const RunContext& c) const {
    // X has the result's shape, so it never repeats.
    const BinaryLoops loops{.both = activation_loops().prelu,
                            .scalar_right = activation_loops().prelu_by_scalar};
    broadcast(c, loops, prelu_shapes(c.input(0), c.input(1), order_), c.in<float>(0),
              c.in<float>(1), c.out<float>(0));
  }

 private:
  Order order_;
};

class PReluGradient {
 public:
  explicit PReluGradient(const KernelSetup& setup) : order_(order_of(setup)) {}

  void run(const RunContext& c) const {
    const Broadcast shapes = prelu_shapes(c.input(2), c.input(3), order_);
    const float* dy = c.in<float>(1);
    const float* x = c.in<float>(2);
    float* dx = c.out<float>(0);
    const int64_t count = shapes.a.count();
    // dX serves as scratch memory until its turn.
    parallel_map(c, activation_loops().prelu_slope_terms, {}, {x, dy}, {dx}, count);
    reduce(c, Reduction::sum, dx, shapes.a, c.out<float>(1), shapes.b);
    expand(c, c.in<float>(3), shapes.b, 1, dx, shapes.a);
    parallel_map(c, activation_loops().prelu_gradient, {}, {x, dy, dx}, {dx}, count);
  }

 private:
  Order order_;
};

}  // namespace

void add_prelu(Registry& r) {
  r.define("PRelu", "x, or below zero x times a learned slope.")
      .input("X", "N x C x extent, or channels last.")
      .input("slope", "One for each channel, or one for all.")
      .output("Y", "The shape of X.")
      .with(declare_order)
      .may_run_in_place(0, 0)
      .in_any_order()
      .infer([](const InferContext& c) {
        expect_slopes(c, 0, 1);
        c.output_like(0, 0);
      })
      .gradient([](const GradientContext& g) {
        g.emit("PReluGradient", {g.output(0), g.output_gradient(0), g.input(0), g.input(1)},
               g.input_gradients());
      });
  r.kernel<PRelu>("PRelu", {kFloat32});

  r.define("PReluGradient", "The gradient of PRelu.")
      .input("Y", "What the forward operator gave.", kShapeOnly)
      .input("dY", "The gradient of the result.")
      .input("X", "As for the forward operator.")
      .input("slope", "As for the forward operator.")
      .output("dX", "The gradient of X.")
      .output("dslope", "The gradient of slope.")
      .with(declare_order)
      .infer([](const InferContext& c) {
        c.expect_like(1, 2);
        expect_slopes(c, 2, 3);
        c.output_like(0, 2);
        c.output_like(1, 3);
      });
  r.kernel<PReluGradient>("PReluGradient", {kFloat32});
}

}  // namespace opdock::cpu
