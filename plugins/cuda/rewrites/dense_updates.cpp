// Merges the dense updates of small parameters, each of which takes less time than its launch.
#include "optimizer/merged_layout.hpp"
#include "optimizer/rule.hpp"
#include "rewrites/batches.hpp"
#include "rewrites/names.hpp"

namespace opdock::cuda {
namespace {

// A larger update gains nothing, and its gradient would stay in memory for longer.
constexpr int64_t kMostWeights = int64_t{1} << 20;

BatchKey key_of_dense_update(const RewriteContext& c, const Node& node) {
  const optim::Optimizer* optimizer =
      is_own_node(node) ? optim::find_optimizer(node.type()) : nullptr;
  if (optimizer == nullptr || !has_merged_form(*optimizer) ||
      node.output_count() != MergedLayout::own_outputs(*optimizer))
    return std::nullopt;
  const int64_t weights = c.value(node.input_name(optim::Layout(node).tensors().front())).count();
  const auto is_dense = [&](const char* blob) { return c.value(blob).storage() == Storage::dense; };
  if (weights == kUnknown || weights > kMostWeights ||
      !std::ranges::all_of(inputs_of(node), is_dense))
    return std::nullopt;
  return key_of_update(node);
}

// If the host refuses, the updates stay apart.
void merge_dense_updates(const RewriteContext& c, std::span<const int64_t> positions) {
  if (positions.size() < 2) return;
  const Node first = c.node(positions.front());
  const MergedLayout layout(optim::Layout(first), static_cast<int>(positions.size()));
  Names inputs(layout.input_count());
  Names outputs;
  for (int update = 0; update < layout.count(); ++update) {
    const Node node = c.node(positions[update]);
    for (int input = 0; input < node.input_count(); ++input)
      inputs[layout.input(update, input)] = node.input_name(input);
    outputs.insert(outputs.end(), node.abi()->outputs, node.abi()->outputs + node.output_count());
  }
  Replacement merged(c);
  merged.add(merged_type(layout.one().optimizer()), inputs, outputs, {}, first);
  merged.replace(positions);
}

void merge_updates(const RewriteContext& c) {
  for_each_batch(c, kMostParameters, std::bind_front(key_of_dense_update, std::cref(c)),
                 std::bind_front(merge_dense_updates, std::cref(c)));
}

}  // namespace

void add_update_merging(Registry& r) {
  r.rewrite<merge_updates>(r.keep(concat(kDeviceName, ".merge_updates")),
                           "Runs the dense updates of small parameters in one launch.");
}

}  // namespace opdock::cuda
