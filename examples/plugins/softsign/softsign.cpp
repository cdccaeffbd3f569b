// A whole plugin: one operator, with its inference, its kernel and its gradient.
#include <cmath>
#include <opdock/plugin.hpp>

using namespace opdock;

struct Softsign {
  float width;
  explicit Softsign(const KernelSetup& setup) : width(setup.real("width")) {
    require(width > 0, "the width ", width, " is not positive");
  }
  void run(const RunContext& c) const {
    const float* x = c.in<float>(0);
    float* y = c.out<float>(0);
    c.parallel_for(c.input(0).count(), 16384, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) y[i] = x[i] / (width + std::abs(x[i]));
    });
  }
};

// dX = dY (1 - |Y|)^2 / width
static void gradient(const GradientContext& g) {
  const char* slope = g.temporary();
  const char* one = g.temporary();
  g.emit_plain("ConstantFill", {}, {one}, {{"value", 1.0}});
  g.emit_plain("Abs", {g.output(0)}, {slope});
  g.emit_plain("Sub", {one, slope}, {slope});
  g.emit_plain("Sqr", {slope}, {slope});
  g.emit_plain("Mul", {slope, g.output_gradient(0)}, {slope});
  g.emit_plain("Scale", {slope}, {g.input_gradient(0)}, {{"scale", 1 / g.real("width")}});
}

static void add_operators(Registry& registry) {
  registry.define("example::Softsign", "x / (width + |x|).")
      .input("X", "Any shape.")
      .output("Y", "The shape of X.")
      .attribute("width", 1.0, "Where the output is one half.")
      .may_run_in_place(0, 0)
      .infer([](const InferContext& c) { c.output(0, c.dtype(0), c.shape(0)); })
      .gradient(gradient);
  registry.kernel<Softsign>("example::Softsign", {kFloat32});
}

OPDOCK_PLUGIN("softsign", "1.0", add_operators)
