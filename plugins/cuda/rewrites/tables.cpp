// Merges the lookups in several embedding tables, and likewise their gradients and updates.
#include "compute/tables.hpp"

#include "opdock/standard/lookup_update.hpp"
#include "optimizer/merged_layout.hpp"
#include "rewrites/batches.hpp"
#include "rewrites/names.hpp"

namespace opdock::cuda {
namespace {

BatchKey key_of_lookup(const RewriteContext& c, const Node& node) {
  if (!is_own_node(node) ||
      (node.type() != "SparseLengthsSum" && node.type() != "SparseLengthsMean"))
    return std::nullopt;
  const Tensor table = c.value(node.input_name(0));
  if (table.storage() != Storage::dense || table.dtype() != DType::float32) return std::nullopt;
  if (c.value(node.input_name(1)).rank() != 1 || c.value(node.input_name(2)).rank() != 1)
    return std::nullopt;
  return concat(node.type(), " ", node.device_index());
}

void merge_lookups(const RewriteContext& c, std::span<const int64_t> positions) {
  if (positions.size() < 2) return;
  Names inputs;
  Names outputs;
  for (const int64_t position : positions) {
    std::ranges::copy(inputs_of(c.node(position)), std::back_inserter(inputs));
    outputs.push_back(c.node(position).output_name(0));
  }
  Replacement merged(c);
  merged.add(kManyBags, inputs, outputs,
             {{"mean", c.node(positions.front()).type() == "SparseLengthsMean"}});
  merged.replace(positions);
}

// The merged form is lazy, has dense state, and gives nothing that is like the gradient.
BatchKey key_of_table_update(const RewriteContext& c, const Node& node) {
  if (!is_own_node(node) || optim::find_optimizer(node.type()) == nullptr) return std::nullopt;
  const std::optional<optim::LookupUpdate> found =
      optim::LookupUpdate::at(c, *c.writer(node.output_name(0)));
  if (!found || !has_merged_table_form(*found->fused)) return std::nullopt;
  const optim::Layout layout(node);
  const auto storage_of = [&](int input) { return c.value(node.input_name(input)).storage(); };
  if (found->fused->form == optim::GradientForm::lookup && !layout.is_lazy(node, storage_of))
    return std::nullopt;
  for (const char* input : found->inputs) {
    if (c.value(input).storage() != Storage::dense) return std::nullopt;
  }
  for (int output = 0; output < node.output_count(); ++output) {
    const char* blob = node.output_name(output);
    if (layout.replaced_by(output) < 0 && (c.is_observed(blob) || !c.readers(blob).empty()))
      return std::nullopt;
  }
  const BatchKey key = key_of_update(node);
  return key ? BatchKey(concat(*key, found->is_mean ? " mean" : " sum")) : std::nullopt;
}

// The host drops the gradients, which nothing reads afterwards.
void merge_table_updates(const RewriteContext& c, std::span<const int64_t> positions) {
  const optim::LookupUpdate first = optim::LookupUpdate::at(c, positions.front()).value();
  const MergedLayout layout({*first.fused, static_cast<int>(first.inputs.size())},
                            static_cast<int>(positions.size()));
  Names inputs(layout.input_count());
  Names outputs;
  for (int table = 0; table < layout.count(); ++table) {
    const Names own = optim::LookupUpdate::at(c, positions[table]).value().inputs;
    for (int input = 0; input < std::ssize(own); ++input)
      inputs[layout.input(table, input)] = own[input];
    const Node update = c.node(positions[table]);
    for (const int input : layout.one().tensors()) {
      for (int output = 0; output < update.output_count(); ++output) {
        if (layout.one().replaced_by(output) == input)
          outputs.push_back(update.output_name(output));
      }
    }
  }
  Replacement merged(c);
  merged.add(merged_type(*first.fused), inputs, outputs, {{"mean", first.is_mean}},
             c.node(positions.front()));
  merged.replace(positions);
}

void merge_tables(const RewriteContext& c) {
  for_each_batch(c, kMostTables, std::bind_front(key_of_lookup, std::cref(c)),
                 std::bind_front(merge_lookups, std::cref(c)));
  for_each_batch(c, kMostTables, std::bind_front(key_of_table_update, std::cref(c)),
                 std::bind_front(merge_table_updates, std::cref(c)));
}

}  // namespace

void add_table_merging(Registry& r) {
  r.rewrite<merge_tables>(r.keep(concat(kDeviceName, ".merge_tables")),
                          "Looks up in several embedding tables at once, and updates them at once "
                          "from their bags' gradients.");
}

}  // namespace opdock::cuda
