// What SoftmaxWithLoss and SpatialSoftmaxWithLoss have in common.
#pragma once

#include "opdock/plugin.hpp"
#include "opdock/standard/loss.hpp"

namespace opdock::cpu {

inline void declare_scale(Definition& definition) {
  definition.attribute("scale", 1.0, "A factor on the loss.");
}

// Emits OpGradient(X, label, [weights], P, dloss).
inline void emit_loss_gradient(const GradientContext& g) {
  require(!g.has_gradient(0),
          "only its loss has a gradient, not its probabilities: take those from a Softmax");
  Names inputs = g.inputs();
  inputs.insert(inputs.end(), {g.output(0), g.output_gradient(1)});
  g.emit(concat(g.type(), "Gradient").c_str(), inputs, {g.input_gradient(0)});
}

inline Definition& define_loss_gradient(Registry& registry, const char* name) {
  return registry.define(name, "The gradient of the loss by the logits.")
      .input("X", "As for the forward operator.", kShapeOnly)
      .input("label", "As for the forward operator.")
      .input("weights", "As for the forward operator.", kOptional)
      .input("P", "What the forward operator gave.")
      .input("dloss", "The gradient of loss.")
      .output("dX", "The gradient of X.")
      .may_run_in_place(2, 0)  // P is at 2 or 3; the kernels read a weight or dloss before writing
      .may_run_in_place(3, 0);
}

inline void infer_loss_gradient(const InferContext& c) {
  c.expect_like(c.input_count() - 2, 0);
  c.expect_count(c.input_count() - 1, 1, "the loss is one number");
  c.output_like(0, 0);
}

}  // namespace opdock::cpu
