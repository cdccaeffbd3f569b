// What follows a product or a convolution: activation(y + bias + residual).
#pragma once

#include <optional>

#include "opdock/kernel.hpp"
#include "opdock/standard/channels.hpp"

namespace opdock::cuda {

enum class Activation { none, relu, gelu, fast_gelu };

inline void declare_activation(Definition& definition) {
  definition.attribute("activation", "none",
                       "none, relu, gelu, or fast_gelu for its approximation by tanh.");
}
inline Activation activation_of(const Node& node) {
  if (node.find("activation") == nullptr) return Activation::none;
  return static_cast<Activation>(node.choice("activation", {"none", "relu", "gelu", "fast_gelu"}));
}

// NVIDIA's libraries promise neither to pass a NaN through ReLU nor an exact tanh. So they are
// given an activation only where the caller has allowed less precision.
inline bool allows_rounding(opd_precision precision) {
  return precision == OPD_PRECISION_TF32 || precision == OPD_PRECISION_BFLOAT16;
}

struct Epilogue {
  std::optional<Tensor> bias;
  std::optional<Tensor> residual;
  Activation activation = Activation::none;

  // Of a node that has them as its inputs 2 and 3. `Context` is a setup or a run's.
  template <class Context>
  static Epilogue of(const Context& c, Activation activation) {
    const auto given = [&](int input) {
      return c.has_input(input) ? std::optional(c.input(input)) : std::nullopt;
    };
    return {given(2), given(3), activation};
  }
  bool is_empty() const { return !bias && !residual && activation == Activation::none; }
};

// In one pass of the plugin's own.
void apply_epilogue(const RunContext& c, const ChannelLayout& layout, const Epilogue& epilogue,
                    const MutableTensor& y);

}  // namespace opdock::cuda
