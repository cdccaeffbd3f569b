// What operators of one float32 input have in common.
#pragma once

#include "compute/map_kernel.hpp"
#include "simd/activations.hpp"

namespace opdock::cpu {

using ActivationLoop = ScalarLoop ActivationLoops::*;

template <ActivationLoop Loop>
MapChoice plain(const Node&) {
  return {activation_loops().*Loop};
}

template <MapChoice (*Choose)(const Node&)>
Definition& define_unary(Registry& registry, const char* name, const char* doc) {
  registry.kernel<MapKernel<Choose>>(name, {kFloat32});
  return registry.define(name, doc)
      .input("X", "Any shape.")
      .output("Y", "The shape of X.")
      .may_run_in_place(0, 0)
      .infer(infer_alike);
}

template <MapChoice (*Choose)(const Node&)>
Definition& define_unary_gradient(Registry& registry, const char* name, const char* first = "Y",
                                  const char* second = "dY") {
  registry.kernel<MapKernel<Choose>>(name, {kFloat32});
  return registry.define(name, "The gradient of the operator that its name starts with.")
      .input(first, "")
      .input(second, "")
      .output("dX", "")
      .may_run_in_place(1, 0)
      .may_run_in_place(0, 0)
      .infer(infer_alike);
}

// Emits OpGradient(Y, dY).
inline void gradient_from_output(const GradientContext& g) {
  g.emit(concat(g.type(), "Gradient").c_str(), {g.output(0), g.output_gradient(0)},
         {g.input_gradient(0)});
}

}  // namespace opdock::cpu
