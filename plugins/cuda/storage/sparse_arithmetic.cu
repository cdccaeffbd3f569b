// Sums with row_sparse terms, and products with a csr matrix.
#include "opdock/cuda/divider.hpp"
#include "opdock/cuda/registry.hpp"
#include "segment/lengths.hpp"

namespace opdock::cuda {
namespace {

// Without `rows`, the term is dense. A row_sparse one has no row twice.
__global__ void add_term_kernel(const float* term, const int64_t* rows, Divider width,
                                int64_t count, float* sum) {
  for (const int64_t i : grid_range(count)) {
    const auto [row, column] = width.divide(i);
    sum[rows == nullptr ? i : rows[row] * width.divisor() + column] += term[i];
  }
}

// It is made in scratch memory, as the output may be a term.
void sum_mixed(const RunContext& c) {
  const MutableTensor y = c.output(0);
  auto* sum = scratch<float>(c, y.count());
  clear_bytes(c, sum, y.byte_size());
  for (int input = 0; input < c.input_count(); ++input) {
    const Tensor term = c.input(input);
    const bool is_dense = term.storage() == Storage::dense;
    const Tensor stored = is_dense ? term : term.values();
    launch(c, add_term_kernel, blocks_for(c, stored.count()), device_data<float>(stored),
           is_dense ? nullptr : device_data<int64_t>(term.indices()), Divider(y.shape().count(1)),
           stored.count(), sum);
  }
  copy_bytes(c, address_of(y), sum, y.byte_size());
}

// The terms are lined up in scratch memory, which leaves the output free to be one of them.
void sum_row_sparse(const RunContext& c) {
  if (c.output(0).storage() == Storage::dense) return sum_mixed(c);
  int64_t total = 0;
  for (int input = 0; input < c.input_count(); ++input) total += c.input(input).indices().count();
  const int64_t width = c.input(0).shape().count(1);
  auto* indices = scratch<int64_t>(c, total);
  auto* rows = scratch<float>(c, total * width);
  int64_t start = 0;
  for (int input = 0; input < c.input_count(); ++input) {
    const Tensor term = c.input(input);
    copy_bytes(c, indices + start, address_of(term.indices()), term.indices().byte_size());
    copy_bytes(c, rows + start * width, address_of(term.values()), term.values().byte_size());
    start += term.indices().count();
  }
  write_merged_rows(c, 0, {.table = rows, .row_count = total, .width = width, .entry_count = total},
                    sort_indices(c, IndexList{indices, total, true}, {c.input(0).dim(0)}));
}

// A row of the csr matrix is a weighted bag of rows of the other factor. The transposed product is
// the gradient of that lookup.
void csr_dot(const RunContext& c) {
  const Tensor a = c.input(0);
  const IndexList columns = index_list(a.indices());
  const auto weighted = [&](Bags bags) {
    bags.weights = device_data<float>(a.values());
    bags.offsets = device_data<int64_t>(a.offsets());
    bags.entry_count = columns.count;
    return bags;
  };
  if (c.output(0).storage() == Storage::dense) {
    return sum_bags(c, weighted(rows_of(c, c.input(1), columns)), a.dim(0), out<float>(c, 0));
  }
  const Bags entries = entry_gradients(c, weighted({}), c.input(1));
  write_merged_rows(c, 0, entries, sort_indices(c, columns, {a.dim(1)}));
}

}  // namespace

void add_sparse_arithmetic(Registry& r) {
  add_kernel<sum_row_sparse>(r, "Sum", {kFloat32}).sparse();
  add_kernel<csr_dot>(r, "dot", {kFloat32, kTableFloats}).sparse();
}

}  // namespace opdock::cuda
