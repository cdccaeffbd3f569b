#include <limits>

#include "elementwise/unary.hpp"

namespace opdock::cpu {
namespace {

using Loops = ActivationLoops;

template <ActivationLoop Loop>
MapChoice with_alpha(const Node& node) {
  return {activation_loops().*Loop, {node.real("alpha")}};
}

template <ActivationLoop Loop>
MapChoice with_bounds(const Node& node) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  return {activation_loops().*Loop,
          {node.has("min") ? node.real("min") : -kInfinity,
           node.has("max") ? node.real("max") : kInfinity}};
}

MapChoice gelu(const Node& node) {
  return {node.flag("fast_gelu") ? activation_loops().fast_gelu : activation_loops().gelu};
}

MapChoice gelu_gradient(const Node& node) {
  const Loops& loops = activation_loops();
  return {.loop = node.flag("fast_gelu") ? loops.fast_gelu_gradient_of_x : loops.gelu_gradient_of_x,
          .swaps_inputs = true};
}

void declare_slope(Definition& d) { d.attribute("alpha", 0.01, "The slope below zero."); }
void declare_floor(Definition& d) { d.attribute("alpha", 1.0, "The output tends to -alpha."); }
void declare_fast(Definition& d) { d.attribute("fast_gelu", 0, "Use the approximation by tanh."); }
void declare_bounds(Definition& d) {
  d.optional("min", AttributeType::real, "The lower bound.")
      .optional("max", AttributeType::real, "The upper bound.");
}

}  // namespace

void add_activations(Registry& r) {
  define_unary<plain<&Loops::relu>>(r, "Relu", "max(x, 0).").gradient(gradient_from_output);
  define_unary_gradient<plain<&Loops::relu_gradient>>(r, "ReluGradient");

  define_unary<with_alpha<&Loops::leaky_relu>>(r, "LeakyRelu", "x, or alpha x below zero.")
      .with(declare_slope)
      .gradient(gradient_from_output);
  define_unary_gradient<with_alpha<&Loops::leaky_relu_gradient>>(r, "LeakyReluGradient")
      .with(declare_slope);

  define_unary<with_alpha<&Loops::elu>>(r, "Elu", "x, or alpha (exp(x) - 1) below zero.")
      .with(declare_floor)
      .gradient(gradient_from_output);
  define_unary_gradient<with_alpha<&Loops::elu_gradient>>(r, "EluGradient").with(declare_floor);

  define_unary<with_bounds<&Loops::clip>>(r, "Clip", "x, kept within [min, max].")
      .with(declare_bounds)
      .gradient(gradient_from_output);
  define_unary_gradient<with_bounds<&Loops::clip_gradient>>(r, "ClipGradient").with(declare_bounds);

  define_unary<plain<&Loops::sigmoid>>(r, "Sigmoid", "1 / (1 + exp(-x)).")
      .gradient(gradient_from_output);
  define_unary_gradient<plain<&Loops::sigmoid_gradient>>(r, "SigmoidGradient");

  define_unary<plain<&Loops::tanh>>(r, "Tanh", "The hyperbolic tangent.")
      .gradient(gradient_from_output);
  define_unary_gradient<plain<&Loops::tanh_gradient>>(r, "TanhGradient");

  define_unary<gelu>(r, "Gelu", "x times the standard normal distribution function at x.")
      .with(declare_fast)
      .gradient([](const GradientContext& g) {
        g.emit("GeluGradient", {g.output_gradient(0), g.input(0)}, {g.input_gradient(0)});
      });
  define_unary_gradient<gelu_gradient>(r, "GeluGradient", "dY", "X").with(declare_fast);
}

}  // namespace opdock::cpu
