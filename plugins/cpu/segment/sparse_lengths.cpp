// Embedding bags: SparseLengthsSum, SparseLengthsMean and SparseLengthsWeightedSum.
#include "compute/bags.hpp"
#include "compute/indices.hpp"
#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/segments.hpp"
#include "segment/lookup_storage.hpp"
#include "simd/rows.hpp"

namespace opdock::cpu {
namespace {

constexpr DTypes kTable = kFloat32 | kFloat16;

struct Lookup : LookupInputs {
  void check(const InferContext& c) const {
    if (table >= 0) c.expect_least_rank(table, 1);
    c.expect_rank(lengths, 1);
    if (weights >= 0) {
      c.expect_count(weights, c.input(indices).count(), "one weight for each index");
    }
    if (dy < 0) return;
    c.expect_least_rank(dy, 1);
    c.expect_shape(dy, c.shape(table >= 0 ? table : dy).with(0, c.input(lengths).count()));
  }

  IndexList checked(const RunContext& c) const {
    return checked_indices(c.input(indices), c.input(table).dim(0), "index");
  }

  // Adds the bags' structure to `rows`.
  Bags grouped(const RunContext& c, Bags rows, bool is_mean) const {
    rows.offsets = offsets_from_lengths(c, c.input(lengths), c.input(indices).count());
    rows.weights = weights >= 0 ? c.in<float>(weights) : nullptr;
    rows.is_mean = is_mean;
    return rows;
  }

  Bags gradients(const RunContext& c, bool is_mean) const {
    return entry_gradients(c, grouped(c, {}, is_mean), c.input(lengths).count(),
                           rows_of(c.input(dy)));
  }
};

Lookup forward_inputs(int count) { return {LookupInputs::of_forward(count)}; }
Lookup table_gradient_inputs(int count) { return {LookupInputs::of_table_gradient(count)}; }
Lookup slice_gradient_inputs(int count) { return {LookupInputs::of_slice_gradient(count)}; }

template <bool IsMean>
void look_up(const RunContext& c) {
  const Lookup inputs = forward_inputs(c.input_count());
  sum_bags(c, inputs.grouped(c, rows_of(c, c.input(0), inputs.checked(c)), IsMean),
           c.output(0).dim(0), c.out<float>(0));
}

class TableGradient {
 public:
  explicit TableGradient(const KernelSetup& setup) : is_mean_(setup.flag("mean")) {}

  void run(const RunContext& c) const {
    const Lookup inputs = table_gradient_inputs(c.input_count());
    const IndexList indices = inputs.checked(c);
    write_rows(c, 0, merge_by_index(c, inputs.gradients(c, is_mean_), indices, c.input(0).dim(0)));
  }

 private:
  bool is_mean_;
};

template <bool IsMean>
void slice_gradient(const RunContext& c) {
  const Lookup inputs = slice_gradient_inputs(c.input_count());
  const Bags shares = inputs.gradients(c, IsMean);
  const int64_t entries = c.input(inputs.indices).count();
  if (c.wants(0)) sum_bags(c, shares, entries, c.out<float>(0));
  if (!c.wants(1)) return;
  const Bags table = rows_of(c, c.input(inputs.table), inputs.checked(c));
  const int64_t width = table.width;
  auto* rows = c.scratch<float>(width * c.thread_count());
  c.parallel_for(entries, rows_per_piece(width), [&](int64_t begin, int64_t end, int worker) {
    for (int64_t entry = begin; entry < end; ++entry) {
      segment_loops().sum_bags(table, entry, entry + 1, rows + worker * width);
      c.out<float>(1)[entry] = row_loops().dot(
          rows + worker * width, 0, c.in<float>(inputs.dy) + shares.row(entry) * width, 0, width);
    }
  });
}

template <bool IsMean>
void emit_gradient(const GradientContext& g) {
  const Lookup in = forward_inputs(g.input_count());
  Names inputs{g.input(0), g.input(in.indices), g.input(in.lengths), g.output_gradient(0)};
  if (in.weights >= 0) inputs.push_back(g.input(in.weights));
  g.emit("SparseLengthsTableGradient", inputs, {g.input_gradient(0)}, {{"mean", IsMean}});
  if (in.weights < 0 || !g.flag("grad_on_weights")) return;
  g.emit("SparseLengthsIndicesInGradientWeightedSumWithMainInputGradient",
         {g.input(in.weights), g.output_gradient(0), g.input(in.lengths), g.input(0),
          g.input(in.indices)},
         {g.temporary(), g.input_gradient(in.weights)});
}

template <bool IsMean>
void add_lookup(Registry& r, const char* name, const char* doc, bool has_weights) {
  Definition& definition =
      r.define(name, doc).input("data", "The table: float32 or float16, dense or row_sparse.");
  if (has_weights) {
    definition.input("weights", "One for each index.")
        .attribute("grad_on_weights", 0, "Give the weights a gradient.");
  }
  definition.input("indices", "The rows of all bags, one bag after another.")
      .input("lengths", "Each bag's number of indices.")
      .output("Y", "A float32 row for each bag; 0 for an empty one.")
      .infer([](const InferContext& c) {
        const Lookup inputs = forward_inputs(c.input_count());
        inputs.check(c);
        c.output(0, DType::float32, c.shape(0).with(0, c.input(inputs.lengths).count()));
      })
      .storage(table_may_be_sparse)
      .gradient(emit_gradient<IsMean>);
  r.kernel<look_up<IsMean>>(name, {kTable, has_weights ? kFloat32 : kIndex, kIndex})
      .dense_and_sparse()
      .runs_when_empty();
}

Definition& define_slice_gradient(Registry& r, const char* name, bool has_weights) {
  Definition& definition =
      r.define(name, "Caffe2's form of a lookup's gradient: a row for each index.");
  if (has_weights) definition.input("weights", "As for the forward operator.");
  return definition.input("dY", "The gradient of the result.")
      .input("lengths", "As for the forward operator.")
      .output("rows", "The gradient of the row that each index has read.")
      .infer([](const InferContext& c) {
        const Lookup inputs = slice_gradient_inputs(c.input_count());
        inputs.check(c);
        c.output(0, DType::float32, c.shape(inputs.dy).with(0, c.input(inputs.indices).count()));
        c.output(1, DType::float32, c.shape(0));
      });
}

void add_slice_gradients(Registry& r) {
  const char* name = "SparseLengthsIndicesInGradientSumGradient";
  define_slice_gradient(r, name, false)
      .input("indices", "As for the forward operator.", kShapeOnly);
  r.kernel<slice_gradient<false>>(name, {kFloat32, kIndex}).runs_when_empty();

  name = "SparseLengthsIndicesInGradientMeanGradient";
  define_slice_gradient(r, name, false)
      .input("indices", "As for the forward operator.", kShapeOnly);
  r.kernel<slice_gradient<true>>(name, {kFloat32, kIndex}).runs_when_empty();

  name = "SparseLengthsIndicesInGradientWeightedSumGradient";
  define_slice_gradient(r, name, true).input("indices", "As for the forward operator.", kShapeOnly);
  r.kernel<slice_gradient<false>>(name, {kFloat32, kFloat32, kIndex}).runs_when_empty();

  name = "SparseLengthsIndicesInGradientWeightedSumWithMainInputGradient";
  define_slice_gradient(r, name, true)
      .input("data", "As for the forward operator.")
      .input("indices", "As for the forward operator.")
      .output("dweights", "The gradient of weights.")
      .storage([](const StorageContext& c) {
        constexpr int kData[] = {3};
        return is_stored_as(c, kData, {}) ? Dispatch::sparse : c.dense_or_densify();
      });
  r.kernel<slice_gradient<false>>(name, {kFloat32, kFloat32, kIndex, kTable, kIndex})
      .dense_and_sparse()
      .skips_unread_outputs()
      .runs_when_empty();
}

}  // namespace

void add_sparse_lengths(Registry& r) {
  add_lookup<false>(r, "SparseLengthsSum", "The sum of each bag of table rows.", false);
  add_lookup<true>(r, "SparseLengthsMean", "The mean of each bag of table rows.", false);
  add_lookup<false>(r, "SparseLengthsWeightedSum", "The weighted sum of each bag of table rows.",
                    true);

  r.define("SparseLengthsTableGradient",
           "The gradient of a lookup's table, with repeated indices summed.")
      .input("data", "As for the forward operator.", kShapeOnly)
      .input("indices", "As for the forward operator.")
      .input("lengths", "As for the forward operator.")
      .input("dY", "The gradient of the result.")
      .input("weights", "As for the forward operator.", kOptional)
      .output("ddata", "row_sparse float32.")
      .attribute("mean", 0, "The lookup takes means; it then has no weights.")
      .infer([](const InferContext& c) {
        require(c.input_count() == 4 || !c.flag("mean"), "a mean takes no weights");
        table_gradient_inputs(c.input_count()).check(c);
        c.output(0, DType::float32, c.shape(0));
      })
      .storage(gradient_is_row_sparse);
  r.kernel<TableGradient>("SparseLengthsTableGradient", {kAnyDType, kIndex, kIndex, kFloat32})
      .sparse();

  add_slice_gradients(r);
}

}  // namespace opdock::cpu
