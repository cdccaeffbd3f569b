// The kernel of every optimizer: it opens the outputs, and picks the walk through the rows.
#include "opdock/cuda/registry.hpp"
#include "optimizer/operands.hpp"
#include "segment/grouping.hpp"
#include "segment/sort_and_scan.hpp"
#include "storage/sparse_rows.hpp"

namespace opdock::cuda {
namespace {

using optim::Mode;

class UpdateKernel {
 public:
  explicit UpdateKernel(const KernelSetup& setup)
      : layout_(setup),
        mode_(mode_of(setup, layout_)),
        rule_(make_rule(layout_.optimizer().rule, setup)) {}

  void run(const RunContext& c) const {
    const auto input_at = [&](int input) { return c.input(input); };
    const Schedule schedule = schedule_of(layout_, input_at);
    if (mode_ == Mode::dense) {
      const Operands operands = dense_operands(c, layout_, input_at, 0, c.output_count());
      return rule_->update_all(c, schedule, {&operands, 1});
    }
    check_weights_are_whole(c, layout_);
    const Tensor gradient = c.input(layout_.gradient());
    const RowWalk walk = plan_walk(c, gradient);
    const Tensor rows = mode_ == Mode::one_by_one ? gradient : gradient.values();
    const Operands operands = operands_of(layout_, c.output_count(), rows, [&](int output) {
      void* array = layout_.replaced_by(output) < 0 ? open_step(c, output, gradient)
                                                    : open_state(c, output, walk.count > 0);
      return Arrays{array, array};
    });
    const RowUpdate update{operands, walk};
    rule_->update_rows(c, schedule, {&update, 1});
  }

 private:
  RowWalk plan_walk(const RunContext& c, const Tensor& gradient) const {
    const Shape weight = c.input(layout_.tensors().front()).shape();
    const int64_t width = weight.count(1);
    if (mode_ == Mode::one_by_one) {
      const SortedIndices sorted =
          sort_indices(c, c.input(layout_.position(optim::Part::indices)), {weight[0]});
      return {sorted.count, width, sorted.indices, sorted.positions};
    }
    const auto* stored = device_data<int64_t>(gradient.indices());
    if (mode_ == Mode::lazy) return {gradient.indices().count(), width, stored};
    int64_t* places = flag_rows(c, stored, gradient.indices().count(), weight[0]);
    prefix_sums(c, places, weight[0] + 1);
    return {.count = weight[0], .width = width, .places = places};
  }

  // The elements of an output that replaces an input, which start as the input's.
  void* open_state(const RunContext& c, int output, bool will_change) const {
    const Tensor from = c.input(layout_.replaced_by(output));
    const bool is_dense = from.storage() == Storage::dense;
    if (!is_dense && c.wants(output)) {
      (will_change ? store_every_row : copy_sparse)(c, from, output);
      return address_of(c.output(output).values());
    }
    void* target =
        c.wants(output) ? address_of(c.output(output)) : scratch<std::byte>(c, from.byte_size());
    is_dense ? copy_bytes(c, target, address_of(from), from.byte_size())
             : expand_rows(c, from, target);
    return target;
  }

  static void* open_step(const RunContext& c, int output, const Tensor& gradient) {
    if (!c.wants(output)) return nullptr;
    const MutableTensor step = c.output(output);
    if (step.storage() == Storage::dense) return address_of(step);
    if (step.abi() != gradient.abi()) {
      const Tensor rows = gradient.indices();
      c.allocate(output, step.shape(), rows.count());
      copy_bytes(c, address_of(step.indices()), address_of(rows), rows.byte_size());
    }
    return address_of(step.values());
  }

  optim::Layout layout_;
  Mode mode_;
  std::unique_ptr<Rule> rule_;
};

}  // namespace

// The fused forms are in merged_tables.cpp.
void add_optimizers(Registry& r) {
  for (const optim::Optimizer& optimizer : optim::all_optimizers()) {
    if (optimizer.is_fused()) continue;
    optim::add_kernel<UpdateKernel>(r, optimizer).device(kDeviceName).capturable();
  }
}

}  // namespace opdock::cuda
