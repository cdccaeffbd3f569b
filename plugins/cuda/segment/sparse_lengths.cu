// Embedding bags: SparseLengthsSum, SparseLengthsMean and SparseLengthsWeightedSum.
#include "opdock/cuda/numbers.hpp"
#include "opdock/cuda/reduce.hpp"
#include "opdock/cuda/registry.hpp"
#include "opdock/standard/segments.hpp"
#include "segment/lengths.hpp"

namespace opdock::cuda {
namespace {

// For each entry, the product of its row of the table and its bag's gradient.
__global__ void weight_gradient_kernel(Bags table, Bags dy, float* dweights) {
  for (const int64_t entry : warp_range(table.entry_count)) {
    const int64_t row = table.indices[entry];
    const int64_t bag = dy.indices[entry];
    const bool exists = row >= 0 && row < table.row_count && bag < dy.row_count;
    float sum = 0;
    for (const int64_t column : lane_range(exists ? table.width : 0)) {
      const int64_t at = row * table.width + column;
      const float value = table.is_half ? widen(static_cast<const Half*>(table.table)[at])
                                        : static_cast<const float*>(table.table)[at];
      sum = fmaf(value, static_cast<const float*>(dy.table)[bag * dy.width + column], sum);
    }
    sum = warp_reduce(sum);
    if (lane_index() == 0) dweights[entry] = sum;
  }
}

Bags looked_up_rows(const RunContext& c, const LookupInputs& inputs) {
  check_bounds(c, c.input(inputs.indices), {c.input(inputs.table).dim(0)});
  return rows_of(c, c.input(inputs.table), index_list(c.input(inputs.indices)));
}

// Adds the bags' structure to `rows`.
Bags in_bags(const RunContext& c, const LookupInputs& inputs, Bags rows, bool is_mean) {
  rows.entry_count = c.input(inputs.indices).count();
  rows.offsets = offsets_from_lengths(c, c.input(inputs.lengths), rows.entry_count);
  rows.weights = inputs.weights >= 0 ? in<float>(c, inputs.weights) : nullptr;
  rows.is_mean = is_mean;
  return rows;
}

Bags gradients_of_entries(const RunContext& c, const LookupInputs& inputs, bool is_mean) {
  return entry_gradients(c, in_bags(c, inputs, {}, is_mean), c.input(inputs.dy));
}

template <bool IsMean>
void look_up(const RunContext& c) {
  const LookupInputs inputs = LookupInputs::of_forward(c.input_count());
  sum_bags(c, in_bags(c, inputs, looked_up_rows(c, inputs), IsMean), c.output(0).dim(0),
           out<float>(c, 0));
}

class TableGradient {
 public:
  explicit TableGradient(const KernelSetup& setup)
      : inputs_(LookupInputs::of_table_gradient(setup.input_count())),
        is_mean_(setup.flag("mean")) {}

  void run(const RunContext& c) const {
    const SortedIndices sorted = sort_indices(c, c.input(inputs_.indices), {c.input(0).dim(0)});
    write_merged_rows(c, 0, gradients_of_entries(c, inputs_, is_mean_), sorted);
  }

 private:
  LookupInputs inputs_;
  bool is_mean_;
};

template <bool IsMean>
void slice_gradient(const RunContext& c) {
  const LookupInputs inputs = LookupInputs::of_slice_gradient(c.input_count());
  const Bags shares = gradients_of_entries(c, inputs, IsMean);
  if (c.wants(0)) sum_bags(c, shares, shares.entry_count, out<float>(c, 0));
  if (!c.wants(1)) return;
  launch(c, weight_gradient_kernel, blocks_for(c, shares.entry_count, kWarpsPerBlock),
         looked_up_rows(c, inputs), shares, out<float>(c, 1));
}

// None of these waits, and all check their lengths.
template <void (*Run)(const RunContext&)>
KernelEntry& add_bag_kernel(Registry& r, const char* suffix, const std::vector<DTypes>& dtypes) {
  return add_kernel<Run>(r, r.keep(concat("SparseLengths", suffix)), dtypes)
      .runs_when_empty()
      .capturable();
}

}  // namespace

void add_sparse_lengths(Registry& r) {
  add_bag_kernel<look_up<false>>(r, "Sum", {kTableFloats, kIndex}).dense_and_sparse();
  add_bag_kernel<look_up<true>>(r, "Mean", {kTableFloats, kIndex}).dense_and_sparse();
  add_bag_kernel<look_up<false>>(r, "WeightedSum", {kTableFloats, kFloat32, kIndex})
      .dense_and_sparse();
  add_kernel<TableGradient>(r, "SparseLengthsTableGradient", {kAnyDType, kIndex, kIndex, kFloat32})
      .sparse();
  add_bag_kernel<slice_gradient<false>>(r, "IndicesInGradientSumGradient", {kFloat32, kIndex});
  add_bag_kernel<slice_gradient<true>>(r, "IndicesInGradientMeanGradient", {kFloat32, kIndex});
  add_bag_kernel<slice_gradient<false>>(r, "IndicesInGradientWeightedSumGradient",
                                        {kFloat32, kFloat32, kIndex});
  add_bag_kernel<slice_gradient<false>>(r, "IndicesInGradientWeightedSumWithMainInputGradient",
                                        {kFloat32, kFloat32, kIndex, kTableFloats, kIndex})
      .dense_and_sparse()
      .skips_unread_outputs();
}

}  // namespace opdock::cuda
