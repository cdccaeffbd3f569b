// Sums with row_sparse terms, which stay row_sparse unless another term is dense.
#include "compute/bags.hpp"
#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"
#include "simd/arithmetic.hpp"

namespace opdock::cpu {
namespace {

// The dense terms come first, as the output may be one of them.
void sum_mixed(const RunContext& c) {
  float* sum = c.out<float>(0);
  const int64_t count = c.output(0).count();
  const ScalarLoop add = arithmetic_loops().add.both;
  const float* earlier = nullptr;
  for (int i = 0; i < c.input_count(); ++i) {
    if (c.input(i).storage() != Storage::dense) continue;
    if (earlier != nullptr) parallel_map(c, add, {}, {earlier, c.in<float>(i)}, {sum}, count);
    earlier = earlier == nullptr ? c.in<float>(i) : sum;
  }
  if (earlier != sum) parallel_copy(c, earlier, sum, count);
  const int64_t width = c.input(0).shape().count(1);
  for (int i = 0; i < c.input_count(); ++i) {
    const Tensor term = c.input(i);
    if (term.storage() == Storage::dense) continue;
    for_each_row(c, term.indices().count(), width, [&](int64_t stored) {
      float* row = sum + term.indices().integer(stored) * width;
      map(add, {}, {row, term.values().data<float>() + stored * width}, {row}, width);
    });
  }
}

// The inputs are copied side by side first, so the output may be one of them.
void sum_row_sparse(const RunContext& c) {
  if (c.output(0).storage() == Storage::dense) return sum_mixed(c);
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
