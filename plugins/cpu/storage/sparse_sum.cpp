// The kernel with which a sum of row_sparse tensors stays row_sparse.
#include "compute/bags.hpp"
#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

// The inputs are copied side by side first, so the output may be one of them.
void sum_row_sparse(const RunContext& c) {
  const int64_t width = c.input(0).shape().count(1);
  int64_t count = 0;
  for (int i = 0; i < c.input_count(); ++i) count += c.input(i).indices().count();
  auto* indices = c.scratch<int64_t>(count);
  auto* rows = c.scratch<float>(count * width);
  for (int64_t done = 0, i = 0; i < c.input_count(); ++i) {
    const Tensor term = c.input(static_cast<int>(i));
    std::ranges::copy(term.indices().elements<int64_t>(), indices + done);
    parallel_copy(c, term.values().data<float>(), rows + done * width, term.values().count());
    done += term.indices().count();
  }
  write_rows(c, 0,
             merge_by_index(c, {.table = rows, .width = width}, {indices, true, count},
                            c.input(0).dim(0)));
}

}  // namespace

void add_sparse_sum(Registry& r) { r.kernel<sum_row_sparse>("Sum", {kFloat32}).sparse(); }

}  // namespace opdock::cpu
