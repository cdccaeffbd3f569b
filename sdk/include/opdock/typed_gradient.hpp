// Gradient makers that see dtypes and shapes.
#pragma once

#include "opdock/expansion.hpp"
#include "opdock/gradient.hpp"

namespace opdock {

// A net is differentiated before its types are known. So one node stands for the gradient until the
// net is planned, and this maker is that node's expansion, whose rules it follows. It has the
// forward node's attributes.
class TypedGradient : public Expansion {
 public:
  explicit TypedGradient(const Expansion& e)
      : Expansion(e),
        inputs_(static_cast<int>(integer("forward_inputs"))),
        outputs_((input_count() - inputs_) / 2) {
    const auto wanted = integers("wanted");
    require(inputs_ >= 0 && outputs_ > 0 && std::ssize(wanted) == output_count() &&
                std::ranges::all_of(wanted, [&](int64_t i) { return i >= 0 && i < inputs_; }),
            "its blobs do not fit the attributes 'forward_inputs' and 'wanted'");
  }

  // The empty name for an optional input that the node leaves out.
  const char* forward_input(int index) const { return index < inputs_ ? in(index) : ""; }
  int forward_output_count() const { return outputs_; }
  const char* forward_output(int index) const { return in(inputs_ + index); }
  // Zeros, if no gradient reaches that output.
  const char* output_gradient(int index) const { return in(inputs_ + outputs_ + index); }

  // Each input that is wanted must be given a gradient.
  bool wants(int input) const { return place_of(input) < output_count(); }
  void give(int input, const char* gradient) const { output(place_of(input), gradient); }

  // Emits the node, which reads the forward one's inputs, its outputs and their gradients.
  static void defer(const GradientContext& g, const char* type, uint64_t differentiable) {
    Names inputs = g.inputs();
    for (int o = 0; o < g.output_count(); ++o) inputs.push_back(g.output(o));
    for (int o = 0; o < g.output_count(); ++o) inputs.push_back(g.output_gradient(o));
    Names outputs;
    std::vector<int64_t> wanted;
    for (int i = 0; i < g.input_count(); ++i) {
      if (!g.wants(i) || (differentiable >> std::min(i, 63) & 1U) == 0) continue;
      wanted.push_back(i);
      outputs.push_back(g.input_gradient(i));
    }
    if (!wanted.empty())
      g.emit(type, inputs, outputs, {{"forward_inputs", g.input_count()}, {"wanted", wanted}});
  }

 private:
  int place_of(int input) const {
    const auto wanted = integers("wanted");
    return static_cast<int>(std::ranges::find(wanted, input) - wanted.begin());
  }

  int inputs_;
  int outputs_;
};

}  // namespace opdock
