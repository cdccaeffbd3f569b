// Operators that write rows where indices say. A repeated index is applied once for each time, in
// order.
#include "opdock/cuda/registry.hpp"
#include "segment/bags.hpp"
#include "segment/ordered_sums.hpp"
#include "segment/row_moves.hpp"
#include "segment/sizing.hpp"

namespace opdock::cuda {
namespace {

// The row that each slice goes to: -1 for all but the last of each index, and after a fault.
__global__ void choose_last_kernel(SortedIndices sorted, const opd_run_record* record,
                                   int64_t* targets) {
  for (const int64_t at : grid_range(sorted.count)) {
    const bool counts = sorted.ends_run(at) && !has_fault(record);
    targets[sorted.positions[at]] = counts ? sorted.indices[at] : -1;
  }
}

void scatter_assign(const RunContext& c) {
  const MutableTensor data = c.output(0);
  const SortedIndices sorted = sort_indices(c, c.input(1), {data.dim(0)});
  auto* targets = scratch<int64_t>(c, sorted.count);
  launch(c, choose_last_kernel, blocks_for(c, sorted.count), sorted, record_of(c), targets);
  move_rows(c, {.source = address_of(c.input(2)),
                .source_rows = sorted.count,
                .target = address_of(data),
                .target_rows = data.dim(0),
                .row_size = row_size_of(data),
                .count = sorted.count,
                .to = {targets, sorted.count, true}});
}

struct Term {
  const float* rows;
  const float* weight;
  const float* data_weight;  // for the first term alone
};

__global__ void scatter_term_kernel(SortedIndices sorted, Divider width, Term term,
                                    const opd_run_record* record, float* data) {
  if (has_fault(record)) return;
  for (const int64_t item : grid_range(sorted.count * width.divisor())) {
    const auto [first, column] = width.divide(item);
    if (!sorted.starts_run(first)) continue;
    int64_t end = first + 1;
    while (!sorted.ends_run(end - 1)) ++end;
    float* element = data + sorted.indices[first] * width.divisor() + column;
    float value = *element;
    for (int64_t at = first; term.data_weight != nullptr && at < end; ++at) {
      value *= *term.data_weight;
    }
    const double weight = *term.weight;
    double sum = value;  // as an index may come any number of times
    for (int64_t at = first; at < end; ++at) {
      sum += weight * term.rows[sorted.positions[at] * width.divisor() + column];
    }
    *element = static_cast<float>(sum);
  }
}

// data, w0, indices, X1, w1, ...
void scatter_weighted_sum(const RunContext& c) {
  constexpr int kFirstTerm = 3;
  const SortedIndices sorted = sort_indices(c, c.input(2), {c.output(0).dim(0)});
  const int64_t width = c.output(0).shape().count(1);
  for (int input = kFirstTerm; input < c.input_count(); input += 2) {
    const Term term{in<float>(c, input), in<float>(c, input + 1),
                    input == kFirstTerm ? in<float>(c, 1) : nullptr};
    launch(c, scatter_term_kernel, blocks_for(c, sorted.count * width), sorted, Divider(width),
           term, record_of(c), out<float>(c, 0));
  }
}

void sparse_to_dense(const RunContext& c) {
  const Tensor values = c.input(1);
  const int64_t rows = rows_of_output(c, c.input(0));
  const SortedIndices sorted = sort_indices(c, c.input(0), {rows});
  const MutableTensor y = c.allocate(0, values.shape().with(0, rows));
  if (y.count() == 0) return;
  if (y.dtype() == DType::float32) {
    return sum_bags(c, group_by_index(c, rows_of(values), sorted, rows), rows, out<float>(c, 0));
  }
  (y.dtype() == DType::int32 ? add_in_order<uint32_t> : add_in_order<uint64_t>)(c, values, sorted,
                                                                                y, 0);
}

}  // namespace

void add_scatter(Registry& r) {
  add_kernel<scatter_assign>(r, "ScatterAssign", {kAnyDType, kIndex, kAnyDType})
      .runs_when_empty()
      .capturable();
  add_kernel<scatter_weighted_sum>(r, "ScatterWeightedSum", {kFloat32, kFloat32, kIndex, kFloat32})
      .runs_when_empty()
      .capturable();
  add_sizing_kernel<sparse_to_dense>(r, "SparseToDense", {kIndex, kFloat32 | kIndex, kAnyDType});
}

}  // namespace opdock::cuda
