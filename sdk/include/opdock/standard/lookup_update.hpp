// Finds an optimizer that takes the gradient of an embedding bag, for a rewrite that fuses the two.
#pragma once

#include "opdock/pattern.hpp"
#include "opdock/replacement.hpp"
#include "opdock/standard/optimizer_layout.hpp"

namespace opdock::optim {

struct LookupUpdate {
  const Optimizer* fused;
  Names inputs;  // of the fused form
  bool is_mean;
  std::vector<int64_t> positions;  // of the gradient and the update

  static std::optional<LookupUpdate> at(const RewriteContext& c, int64_t position) {
    const Node update = c.node(position);
    const Optimizer* optimizer = find_optimizer(update.type());
    const Optimizer* fused =
        optimizer == nullptr ? nullptr : find_optimizer(fused_name(*optimizer));
    if (fused == nullptr) return std::nullopt;
    const Layout layout(update);
    const std::optional<Match> match = lookup_update(layout).match(c, position);
    if (!match) return std::nullopt;

    const bool is_whole = optimizer->form == GradientForm::whole;
    const Node gradient = match->node("gradient");
    Names inputs = inputs_of(update);
    inputs[layout.gradient()] = match->blob("dy");
    if (is_whole) inputs.push_back(match->blob("indices"));
    inputs.push_back(match->blob("lengths"));
    return LookupUpdate{fused,
                        inputs,
                        is_whole ? gradient.flag("mean") : gradient.type() == kMeanSlices,
                        {match->positions().begin(), match->positions().end()}};
  }

 private:
  static constexpr std::string_view kSumSlices = "SparseLengthsIndicesInGradientSumGradient";
  static constexpr std::string_view kMeanSlices = "SparseLengthsIndicesInGradientMeanGradient";

  // The update, with the gradient of a lookup in the form that it takes.
  static Pattern lookup_update(const Layout& layout) {
    const auto blob = Pattern::blob;
    std::vector<Pattern> inputs(layout.input_count(), blob({}));
    if (layout.optimizer().form == GradientForm::whole) {
      inputs[layout.gradient()] =
          Pattern::op({"SparseLengthsTableGradient"},
                      {blob({}), blob("indices"), blob("lengths"), blob("dy")})
              .named("gradient");
    } else {
      inputs[layout.gradient()] =
          Pattern::op({kSumSlices, kMeanSlices}, {blob("dy"), blob("lengths"), blob("indices")})
              .named("gradient");
      inputs[layout.position(Part::indices)] = blob("indices");
    }
    return Pattern::op({layout.optimizer().name}, std::move(inputs));
  }
};

}  // namespace opdock::optim
