// A plugin that competes with the CPU's kernels, and brings rewrites, layers and optimizers.
#include <cmath>
#include <opdock/pattern.hpp>
#include <opdock/plugin.hpp>
#include <opdock/replacement.hpp>

using namespace opdock;

namespace {

template <float (*Formula)(float)>
void map_floats(const RunContext& c) {
  std::ranges::transform(c.input(0).elements<float>(), c.out<float>(0), Formula);
}

float relu(float x) { return std::max(x, 0.0F); }
float tangent(float x) { return std::tanh(x); }
float twice(float x) { return 2 * x; }
float silu(float x) { return x / (1 + std::exp(-x)); }

struct Unwilling {
  explicit Unwilling(const KernelSetup&) { decline("it is unwilling"); }
  void run(const RunContext&) const {}
};

void copy_bytes(const RunContext& c) {
  std::copy_n(c.input(0).bytes(), c.input(0).byte_size(), c.output(0).bytes());
}

Definition& define_unary(Registry& r, const char* name) {
  return r.define(name, "For tests.").input("X", "Any.").output("Y", "Like X.").infer(infer_alike);
}

void add_kernels(Registry& r) {
  r.kernel<map_floats<relu>>("Relu", {kFloat32}).priority(1);
  r.kernel<copy_bytes>("Softmax", {DType::uint8});
  r.kernel<map_floats<tangent>>("Tanh", {kFloat32}).engine("RIVAL");
  r.kernel<Unwilling>("Sigmoid", {kFloat32}).engine("RIVAL");
  r.kernel<map_floats<tangent>>("Tanh", {kFloat32}).device("absent").engine("FAR");
  define_unary(r, "rival::Twice").expand([](const Expansion& e) {
    e.output(0, e.compute("Add", {e.in(0), e.in(0)}));
  });
  r.kernel<map_floats<twice>>("rival::Twice", {kFloat32}).engine("RIVAL");
}

void fuse_silu(const RewriteContext& c) {
  const Pattern x = Pattern::blob("x");
  const Pattern product = Pattern::op({"Mul"}, {x, Pattern::op({"Sigmoid"}, {x})}).named("y");
  for_each_match(c, product, [&](const Match& match) {
    Replacement nodes(c);
    nodes.add("rival::Silu", {match.blob("x")}, {match.blob("y")});
    nodes.replace(match.positions());
  });
}

void do_nothing(const RewriteContext&) {}

void add_rewrites(Registry& r) {
  define_unary(r, "rival::Silu");
  r.kernel<map_floats<silu>>("rival::Silu", {kFloat32});
  r.rewrite<fuse_silu>("rival.fuse_silu", "Fuses x sigmoid(x).", 1);
  r.rewrite<do_nothing>("rival.idle", "Does nothing.", 2);
}

void declare_dense(const LayerContext& c) {
  const int64_t size = c.has("units") ? c.integer("units") : c.size();
  const std::string_view mistake = c.text("mistake");
  c.parameter("kernel", {size, c.input(0).dim(1)}, mistake == "fill" ? "NoFill" : "XavierFill");
  c.untrained_parameter(mistake == "name" ? "kernel" : "offset", {mistake == "shape" ? -2 : size},
                        "ConstantFill", {{"value", 0.25}});
}

void add_layer(Registry& r) {
  r.define("rival::Dense", "FC with a fixed bias.")
      .input("X", "Examples.")
      .input("W", "Weights.")
      .input("B", "The bias.")
      .output("Y", "The result.")
      .optional("units", AttributeType::integer, "In place of the layer's size.")
      .attribute("mistake", "", "What to declare wrongly.")
      .parameters(declare_dense)
      .expand([](const Expansion& e) {
        e.output(0, e.compute("FC", {e.in(0), e.in(1), e.in(2)}));
      })
      .gradient([](const GradientContext& g) {
        g.emit_plain("FCGradient", {g.input(0), g.input(1), g.output_gradient(0)},
                     {g.input_gradient(1), g.input_gradient(2), g.input_gradient(0)});
      });
}

void descend(const RunContext& c) {
  for (int64_t i = 0; i < c.input(0).count(); ++i)
    c.out<float>(0)[i] = c.in<float>(0)[i] - *c.in<float>(2) * c.in<float>(1)[i];
}

Definition& define_optimizer(Registry& r, const char* name) {
  r.kernel<descend>(name, {kFloat32});
  return r.define(name, "Gradient descent, with dense tensors alone.")
      .input("weight", "The weights.")
      .input("grad", "Their gradient.")
      .input("lr", "The rate.")
      .output("weight", "The next weights.")
      .infer([](const InferContext& c) { c.output_like(0, 0); });
}

void add_all(Registry& r) {
  add_kernels(r);
  add_rewrites(r);
  add_layer(r);
  define_optimizer(r, "rival::Descend");
  define_optimizer(r, "rival::Forget").input("moment", "State that no output replaces.");
}

}  // namespace

OPDOCK_PLUGIN("rival", "0.7", add_all)
