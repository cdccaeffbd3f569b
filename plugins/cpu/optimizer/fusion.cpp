// Fuses a lookup's gradient with the optimizer that takes it, so that its rows are never written
// out.
#include <optional>

#include "optimizer/optimizer.hpp"

namespace opdock::cpu {
namespace {

struct LookupGradient {
  const char* dy;
  const char* indices;
  const char* lengths;
  bool is_mean;
};

std::optional<LookupGradient> as_lookup_gradient(const Node& node, GradientForm form) {
  if (form == GradientForm::whole && node.type() == "SparseLengthsTableGradient" &&
      node.input_count() == 4) {
    return LookupGradient{node.input_name(3), node.input_name(1), node.input_name(2),
                          node.flag("mean")};
  }
  const bool is_mean = node.type() == "SparseLengthsIndicesInGradientMeanGradient";
  if (form == GradientForm::slices &&
      (is_mean || node.type() == "SparseLengthsIndicesInGradientSumGradient")) {
    return LookupGradient{node.input_name(0), node.input_name(2), node.input_name(1), is_mean};
  }
  return std::nullopt;
}

void try_to_fuse(const RewriteContext& c, int64_t position) {
  const Node update = c.node(position);
  const Optimizer* optimizer = optim::find_optimizer(update.type());
  if (optimizer == nullptr || update.device() != "cpu" || *update.abi()->engine != '\0') return;
  const std::string name = fused_name(*optimizer);
  const Layout layout(update);
  const char* gradient = update.input_name(layout.gradient());
  const std::optional<int64_t> writer = c.writer(gradient);
  if (optim::find_optimizer(name) == nullptr || !writer || !c.is_private(gradient)) return;
  const std::optional<LookupGradient> lookup = as_lookup_gradient(c.node(*writer), optimizer->form);
  if (!lookup) return;

  Names inputs(update.abi()->inputs, update.abi()->inputs + update.input_count());
  if (std::ranges::count(inputs, std::string_view(gradient)) > 1) return;
  inputs[layout.gradient()] = lookup->dy;
  if (optimizer->form == GradientForm::whole) {
    inputs.push_back(lookup->indices);
  } else if (std::string_view(lookup->indices) != inputs[layout.position(Part::indices)]) {
    return;
  }
  inputs.push_back(lookup->lengths);
  const Names outputs(update.abi()->outputs, update.abi()->outputs + update.output_count());
  const Setting mean("mean", lookup->is_mean);
  std::vector<const opd_attribute*> attributes(
      update.abi()->attributes, update.abi()->attributes + update.abi()->attribute_count);
  std::erase_if(attributes, [](const opd_attribute* given) { return given->is_default != 0; });
  attributes.push_back(mean.abi());
  const opd_node fused = make_node(name.c_str(), inputs, outputs, attributes);
  c.replace(std::array{*writer, position}, std::span(&fused, 1));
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
