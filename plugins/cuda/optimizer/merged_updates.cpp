// The definitions and the kernel of the operators that merged_layout.hpp describes.
#include "optimizer/merged_layout.hpp"
#include "optimizer/operands.hpp"

namespace opdock::cuda {
namespace {

using optim::Optimizer;

MergedLayout layout_of(const Node& node) {
  return MergedLayout::of(node, MergedLayout::own_outputs(optimizer_of(node)), kMostParameters);
}

// Sizes may change after the updates have been merged, so they are checked again.
void infer(const InferContext& c) {
  const MergedLayout merged = layout_of(c);
  const optim::Layout& one = merged.one();
  require(one.rate() >= 0 || c.has("lr") || c.find("alpha") != nullptr, "it has no rate");
  const int outputs = c.output_count() / merged.count();
  for (int update = 0; update < merged.count(); ++update) {
    const int64_t weights = c.input(merged.input(update, one.tensors().front())).count();
    for (int input = 0; input < one.input_count(); ++input) {
      merged.expect_input(c, update, input, weights);
    }
    for (int output = 0; output < outputs; ++output) {
      const int input = one.replaced_by(output);
      c.output_like(update * outputs + output,
                    merged.input(update, input >= 0 ? input : one.gradient()));
    }
  }
}

class MergedKernel {
 public:
  explicit MergedKernel(const KernelSetup& setup)
      : layout_(layout_of(setup)), rule_(make_rule(layout_.one().optimizer().rule, setup)) {}

  void run(const RunContext& c) const {
    const int outputs = c.output_count() / layout_.count();
    const auto inputs_of = [&](int update) {
      return [&, update](int input) { return c.input(layout_.input(update, input)); };
    };
    Operands all[kMostParameters];
    for (int update = 0; update < layout_.count(); ++update) {
      all[update] = dense_operands(c, layout_.one(), inputs_of(update), update * outputs, outputs);
    }
    rule_->update_all(c, schedule_of(layout_.one(), inputs_of(0)), {all, all + layout_.count()});
  }

 private:
  MergedLayout layout_;
  std::unique_ptr<Rule> rule_;
};

void add_merged_form(Registry& r, const Optimizer& optimizer) {
  const char* type = r.keep(merged_type(optimizer));
  Definition& definition =
      r.define(type, r.keep(concat("Several dense ", optimizer.name,
                                   " updates in one launch. A rewrite makes it.")))
          .input("inputs", "Those of each update in turn, then the rate and the iteration.",
                 kVariadic)
          .output("outputs", "The required ones of each update in turn.", kVariadic)
          .with(optimizer.declare)
          .infer(infer)
          .forbid_gradient();
  const MergedLayout most(optim::Layout(optimizer, static_cast<int>(optimizer.inputs.size())),
                          kMostParameters);
  const int outputs = MergedLayout::own_outputs(optimizer);
  for (int output = 0; output < kMostParameters * outputs; ++output) {
    const int input = MergedLayout::input_named(optimizer, optimizer.outputs[output % outputs]);
    definition.may_run_in_place(most.input(output / outputs, input), output);
  }
  add_kernel<MergedKernel>(r, type, {kAnyDType})
      .skips_unread_outputs()
      .runs_when_empty()
      .capturable();
}

}  // namespace

void add_merged_updates(Registry& r) {
  for (const Optimizer& optimizer : optim::all_optimizers()) {
    if (has_merged_form(optimizer)) add_merged_form(r, optimizer);
  }
}

}  // namespace opdock::cuda
