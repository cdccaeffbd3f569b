// What RNN, GRU and LSTM share with their gradients.
#pragma once

#include <cctype>
#include <cmath>
#include <utility>

#include "compute/wide_formulas.hpp"
#include "opdock/plugin.hpp"
#include "simd/formulas.hpp"

namespace opdock::cpu {

enum class Cell { plain, gru, lstm };
enum LayerInput { kX, kW, kR, kBiases, kSequenceLengths, kFirstHidden, kFirstCell, kPeepholes };

constexpr int64_t gate_count(Cell cell) {
  return cell == Cell::plain ? 1 : (cell == Cell::gru ? 3 : 4);
}

// An activation is outer formula(inner x) + shift.
struct GateFunction {
  const char* name;
  const char* formula;
  int constants = 0;
  float alpha = 0;
  float beta = 0;
};

inline constexpr GateFunction kGateFunctions[] = {{"sigmoid", "Sigmoid"},
                                                  {"tanh", "Tanh"},
                                                  {"relu", "Relu"},
                                                  {"softsign", "Softsign"},
                                                  {"softplus", "Softplus"},
                                                  {"leakyrelu", "LeakyRelu", 1, 0.01F},
                                                  {"thresholdedrelu", "ThresholdedRelu", 1, 1},
                                                  {"elu", "Elu", 1, 1},
                                                  {"hardsigmoid", "HardSigmoid", 2, 0.2F, 0.5F},
                                                  {"affine", "Scale", 2, 1, 0},
                                                  {"scaledtanh", "Tanh", 2, 1, 1}};

class GateActivation {
 public:
  // It takes its constants from the front of the lists.
  GateActivation(std::string name, std::span<const float>& alphas, std::span<const float>& betas) {
    for (char& letter : name)
      letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const auto* found = std::ranges::find(kGateFunctions, name, &GateFunction::name);
    require(found != std::end(kGateFunctions), "the activation '", name, "' is unknown");
    const auto take = [](std::span<const float>& list, float fallback) {
      return list.empty() ? fallback : std::exchange(list, list.subspan(1)).front();
    };
    if (found->constants > 0) constants_.a = take(alphas, found->alpha);
    if (found->constants > 1) constants_.b = take(betas, found->beta);
    if (name == "affine") shift_ = constants_.b;
    if (name == "scaledtanh") inner_ = constants_.b, outer_ = constants_.a;
    kind_ = name == "sigmoid" ? Kind::sigmoid : (name == "tanh" ? Kind::tanh : Kind::other);
    narrow_ = formula_named(found->formula);
    wide_ = wide_formula_named(found->formula);
  }

  template <class T>
  void apply(T* x, int64_t count, float clip) const {
    const std::span all(x, count);
    if (clip > 0 || inner_ != 1) {
      for (T& value : all) value = inner_ * (clip > 0 ? std::clamp<T>(value, -clip, clip) : value);
    }
    if constexpr (std::is_same_v<T, float>) {
      map(narrow_, constants_, {x}, {x}, count);
    } else {
      for (T& value : all) value = wide_(value, constants_.a, constants_.b);
    }
    if (outer_ == 1 && shift_ == 0) return;
    for (T& value : all) value = outer_ * value + shift_;
  }

  // The slope at x, where apply() has given y.
  float slope(float x, float y, float clip) const {
    if (clip > 0 && std::abs(x) > clip) return 0;
    if (kind_ == Kind::sigmoid) return y * (1 - y);
    if (kind_ == Kind::tanh) return 1 - y * y;
    // A difference in float64 is exact to float32's last digits.
    const double step = 1e-7 * std::max(1.0F, std::abs(x));
    const auto at = [&](double value) { return wide_(inner_ * value, constants_.a, constants_.b); };
    return static_cast<float>(outer_ * (at(x) - at(x - step)) / step);
  }

 private:
  enum class Kind { sigmoid, tanh, other };

  Kind kind_;
  ScalarLoop narrow_;
  WideFormula wide_;
  Scalars constants_;
  float inner_ = 1;
  float outer_ = 1;
  float shift_ = 0;
};

inline int direction_of(const Node& node) {
  return node.choice("direction", {"forward", "reverse", "bidirectional"});
}

struct LayerSettings {
  LayerSettings(Cell cell, const Node& node)
      : is_reversed(direction_of(node) == 1),
        clip(node.real("clip")),
        is_variant(cell != Cell::plain &&
                   node.flag(cell == Cell::gru ? "linear_before_reset" : "input_forget")),
        functions_(static_cast<int64_t>(cell) + 1) {
    const int64_t count = (direction_of(node) == 2 ? 2 : 1) * functions_;
    const auto names = node.texts("activations");
    std::span<const float> alphas = node.reals("activation_alpha");
    std::span<const float> betas = node.reals("activation_beta");
    require(names.empty() || std::ssize(names) >= count, "it should name ", count, " activations");
    for (int64_t i = 0; i < count; ++i) {
      const char* usual = cell != Cell::plain && i % functions_ == 0 ? "sigmoid" : "tanh";
      activations_.emplace_back(names.empty() ? usual : names[i], alphas, betas);
    }
  }

  const GateActivation* activations(int64_t direction) const {
    return &activations_[direction * functions_];
  }

  bool is_reversed;
  float clip;
  bool is_variant;

 private:
  int64_t functions_;
  std::vector<GateActivation> activations_;
};

// The kernel of a layer's backward operator. That reads the layer's eight inputs, Y, and the
// gradients of its three outputs, and gives a gradient for each input but the lengths.
enum BackwardInput {
  kStates = kPeepholes + 1,
  kStatesGradient,
  kLastHiddenGradient,
  kLastCellGradient
};
void backpropagate_layer(const RunContext& c, Cell cell, const LayerSettings& settings);

}  // namespace opdock::cpu
