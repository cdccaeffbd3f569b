#include "opdock/cuda/registry.hpp"
#include "opdock/standard/segments.hpp"
#include "segment/bags.hpp"
#include "segment/ordered_sums.hpp"
#include "segment/row_moves.hpp"

namespace opdock::cuda {
namespace {

class Gather {
 public:
  explicit Gather(const KernelSetup& setup)
      : axis_(gather_axis(setup, setup.input(0).rank())), wraps_(gather_wraps(setup, axis_)) {}

  void run(const RunContext& c) const {
    const Tensor data = c.input(0);
    const Tensor stored = stored_part(data);
    const IndexList indices = index_list(c.input(1));
    check_bounds(c, c.input(1), {.end = data.dim(axis_), .wraps = wraps_});
    move_rows(c, {.source = address_of(stored),
                  .source_rows = stored.dim(axis_),
                  .target = address_of(c.output(0)),
                  .target_rows = indices.count,
                  .row_size = row_size_of(data, axis_),
                  .count = indices.count,
                  .from = stored_positions(c, data, indices, wraps_),
                  .wraps = wraps_ && stored.dim(0) == data.dim(0),
                  .slabs = data.shape().count(0, axis_)});
  }

 private:
  int axis_;
  bool wraps_;
};

// The gradients take data, indices and dY.
SortedIndices sorted_along(const RunContext& c, int axis) {
  return sort_indices(c, c.input(1), {.end = c.input(0).dim(axis), .wraps = true});
}

void gather_gradient(const RunContext& c) {
  const Bags entries{.table = address_of(c.input(2)),
                     .row_count = c.input(1).count(),
                     .width = c.input(0).shape().count(1),
                     .is_half = c.input(2).dtype() == DType::float16,
                     .entry_count = c.input(1).count()};
  write_merged_rows(c, 0, entries, sorted_along(c, 0));
}

class BatchGatherGradient {
 public:
  explicit BatchGatherGradient(const KernelSetup& setup)
      : axis_(gather_axis(setup, setup.input(0).rank())) {}

  void run(const RunContext& c) const {
    add_in_order<float>(c, c.input(2), sorted_along(c, axis_), c.output(0), axis_);
  }

 private:
  int axis_;
};

}  // namespace

void add_gather(Registry& r) {
  add_kernel<Gather>(r, "Gather", {kAnyDType, kIndex})
      .dense_and_sparse()
      .runs_when_empty()
      .capturable();
  add_kernel<Gather>(r, "BatchGather@2", {kAnyDType, kIndex}).runs_when_empty().capturable();
  add_kernel<gather_gradient>(r, "GatherGradient", {kAnyDType, kIndex, kTableFloats}).sparse();
  add_kernel<BatchGatherGradient>(r, "BatchGatherGradient", {kAnyDType, kIndex, kFloat32})
      .capturable();
}

}  // namespace opdock::cuda
