#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

void stored_rows(const RunContext& c) {
  const Tensor x = c.input(0);
  const bool is_dense = x.storage() == Storage::dense;
  const int64_t count = is_dense ? x.dim(0) : x.indices().count();
  const Tensor values = is_dense ? x : x.values();
  parallel_copy(c, values.bytes(), c.allocate(0, x.shape().with(0, count)).bytes(),
                values.byte_size());
  auto* rows = c.allocate(1, {count}).data<int64_t>();
  for (int64_t i = 0; i < count; ++i) rows[i] = is_dense ? i : x.indices().data<int64_t>()[i];
}

}  // namespace

void add_stored_rows(Registry& r) {
  r.define(
       "StoredRows",
       "The rows that a row_sparse tensor stores, or all of a dense one. GatherGradient puts them "
       "together again.")
      .input("X", "Dense or row_sparse.")
      .output("values", "The rows that it stores.")
      .output("indices", "int64, ascending.")
      .infer([](const InferContext& c) {
        c.expect_least_rank(0, 1);
        c.output(0, c.dtype(0), c.shape(0).with(0, kUnknown));
        c.output(1, DType::int64, {kUnknown});
      })
      .storage([](const StorageContext& c) {
        return c.input(0) == Storage::row_sparse ? Dispatch::sparse : c.dense_or_densify();
      })
      .exempt("sparse", "a dense tensor stores every row")
      .forbid_gradient();
  r.kernel<stored_rows>("StoredRows", {kAnyDType}).dense_and_sparse().runs_when_empty();
}

}  // namespace opdock::cpu
