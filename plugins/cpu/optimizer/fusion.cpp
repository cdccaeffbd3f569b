// Fuses a lookup's gradient with the optimizer that takes it, so that its rows are never written
// out.
#include "opdock/pattern.hpp"
#include "opdock/replacement.hpp"
#include "optimizer/optimizer.hpp"

namespace opdock::cpu {
namespace {

constexpr std::string_view kSumSlices = "SparseLengthsIndicesInGradientSumGradient";
constexpr std::string_view kMeanSlices = "SparseLengthsIndicesInGradientMeanGradient";

// The update, with the gradient of a lookup in the form that it takes.
Pattern lookup_update(const Layout& layout) {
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

void try_to_fuse(const RewriteContext& c, int64_t position) {
  const Node update = c.node(position);
  const Optimizer* optimizer = optim::find_optimizer(update.type());
  if (optimizer == nullptr || update.device() != "cpu") return;
  const std::string name = fused_name(*optimizer);
  if (optim::find_optimizer(name) == nullptr) return;
  const Layout layout(update);
  const std::optional<Match> match = lookup_update(layout).match(c, position);
  if (!match) return;

  const bool is_whole = optimizer->form == GradientForm::whole;
  const Node gradient = match->node("gradient");
  Names inputs = inputs_of(update);
  inputs[layout.gradient()] = match->blob("dy");
  if (is_whole) inputs.push_back(match->blob("indices"));
  inputs.push_back(match->blob("lengths"));
  Replacement fused(c);
  fused.add(name, inputs, outputs_of(update),
            {{"mean", is_whole ? gradient.flag("mean") : gradient.type() == kMeanSlices}}, update);
  fused.replace(match->positions());
}

void fuse(const RewriteContext& c) {
  for (int64_t position = 0; position < c.node_count(); ++position) try_to_fuse(c, position);
}

}  // namespace

void add_fusion(Registry& r) {
  r.rewrite<fuse>("cpu.fuse_lookup_update",
                  "Fuses the gradient of an embedding bag with its optimizer.");
}

}  // namespace opdock::cpu
