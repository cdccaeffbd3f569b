// The updates of several embedding tables, each fused with its lookup's gradient. One sort and one
// launch serve all, no gradient is written out, and nothing waits for a size.
#include "compute/tables.hpp"
#include "optimizer/merged_layout.hpp"
#include "optimizer/operands.hpp"
#include "segment/many_bags.hpp"

namespace opdock::cuda {
namespace {

optim::Layout fullest_layout(const optim::Optimizer& optimizer) {
  return {optimizer, static_cast<int>(optimizer.inputs.size())};
}

// It also serves a fused form itself, as a single update.
class MergedTables {
 public:
  explicit MergedTables(const KernelSetup& setup)
      : is_merged_(optim::find_optimizer(setup.type()) == nullptr),
        layout_(is_merged_ ? layout_for(setup) : single_layout(setup)),
        is_mean_(setup.flag("mean")),
        rule_(make_rule(layout_.one().optimizer().rule, setup)) {}

  static void infer(const InferContext& c) {
    using optim::Part;
    const MergedLayout merged = layout_for(c);
    const optim::Layout& one = merged.one();
    require(one.rate() >= 0 || c.has("lr") || c.find("alpha") != nullptr, "it has no rate");
    int output = 0;
    for (int table = 0; table < merged.count(); ++table) {
      c.expect_least_rank(merged.input(table, one.tensors().front()), 1);
      const Shape weight = c.shape(merged.input(table, one.tensors().front()));
      const int64_t bags = c.input(merged.input(table, one.position(Part::lengths))).count();
      for (int input = 0; input < one.input_count(); ++input) {
        const Part part = one.part(input);
        int64_t count = part == Part::row_state ? weight[0] : weight.count();
        if (part == Part::gradient) count = dim_product(bags, weight.count(1));
        merged.expect_input(c, table, input,
                            part == Part::indices || part == Part::lengths ? kUnknown : count);
      }
      for (const int input : one.tensors()) c.output_like(output++, merged.input(table, input));
    }
  }

  void run(const RunContext& c) const {
    const optim::Layout& one = layout_.one();
    std::vector<TableLookup> lookups;
    std::vector<RowUpdate> updates;
    int output = 0;
    for (int table = 0; table < layout_.count(); ++table) {
      const auto input = [&](int position) { return input_of(c, table, position); };
      const Shape weight = input(one.tensors().front()).shape();
      lookups.push_back({weight[0], input(one.position(optim::Part::indices)),
                         input(one.position(optim::Part::lengths))});
      Operands operands{.gradient = address_of(input(one.gradient()))};
      for (size_t k = 0; k < one.tensors().size(); ++k) {
        const MutableTensor next = c.output(is_merged_ ? output++ : output_for(one.tensors()[k]));
        copy_bytes(c, address_of(next), address_of(input(one.tensors()[k])), next.byte_size());
        operands.in[k] = operands.out[k] = device_data<float>(next);
      }
      updates.push_back({operands, {lookups.back().indices.count(), weight.count(1)}});
    }
    const std::vector<SortedEntries> sorted = sort_entries(c, lookups);
    for (size_t table = 0; table < sorted.size(); ++table) {
      RowWalk& walk = updates[table].walk;
      walk.rows = sorted[table].rows;
      walk.row_base = sorted[table].row_base;
      walk.positions = sorted[table].bags;
      walk.mean_offsets = is_mean_ ? sorted[table].offsets : nullptr;
      walk.sums_repeats = one.optimizer().form == optim::GradientForm::lookup;
    }
    rule_->update_rows(c, schedule_of(one, [&](int position) { return input_of(c, 0, position); }),
                       updates);
  }

 private:
  static MergedLayout layout_for(const Node& node) {
    return MergedLayout::of(
        node, static_cast<int>(fullest_layout(optimizer_of(node)).tensors().size()), kMostTables);
  }

  static MergedLayout single_layout(const KernelSetup& setup) {
    const optim::Layout one(setup);
    if (optim::mode_of(setup, one) == optim::Mode::standard) decline("it is not lazy");
    for (int input = 0; input < setup.input_count(); ++input) {
      if (setup.input(input).storage() != Storage::dense) decline("its state is not dense");
    }
    for (int output = 0; output < setup.output_count(); ++output) {
      if (one.replaced_by(output) < 0) decline("it gives the steps too");
    }
    return {one, 1};
  }

  Tensor input_of(const RunContext& c, int table, int position) const {
    return c.input(is_merged_ ? layout_.input(table, position) : position);
  }

  int output_for(int input) const {
    int output = 0;
    while (layout_.one().replaced_by(output) != input) ++output;
    return output;
  }

  bool is_merged_;
  MergedLayout layout_;
  bool is_mean_;
  std::unique_ptr<Rule> rule_;
};

}  // namespace

void add_merged_tables(Registry& r) {
  for (const optim::Optimizer& optimizer : optim::all_optimizers()) {
    if (!has_merged_table_form(optimizer)) continue;
    const char* type = r.keep(merged_type(optimizer));
    Definition& definition =
        r.define(type, r.keep(concat(optimizer.name,
                                     " for several tables, which changes only the rows that were "
                                     "looked up. A rewrite makes it.")))
            .input("inputs", "Those of each update in turn, then the rate and the iteration.",
                   kVariadic)
            .output("outputs", "The weight and the state of each update in turn.", kVariadic)
            .with(optimizer.declare)
            .attribute("mean", 0, "The lookups take means.")
            .infer(MergedTables::infer)
            .forbid_gradient();
    const MergedLayout most(fullest_layout(optimizer), kMostTables);
    int output = 0;
    for (int table = 0; table < kMostTables; ++table) {
      for (const int input : most.one().tensors())
        definition.may_run_in_place(most.input(table, input), output++);
    }
    add_kernel<MergedTables>(r, type, {kAnyDType}).runs_when_empty().capturable();
    if (most.one().replaced_by(0) < 0) continue;  // it always gives its steps
    optim::add_kernel<MergedTables>(r, optimizer).device(kDeviceName).capturable();
  }
}

}  // namespace opdock::cuda
