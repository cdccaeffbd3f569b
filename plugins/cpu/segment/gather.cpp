#include "compute/bags.hpp"
#include "compute/copies.hpp"
#include "compute/dtypes.hpp"
#include "compute/indices.hpp"
#include "compute/parallel.hpp"
#include "compute/scatter_sums.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/segments.hpp"
#include "segment/lookup_storage.hpp"
#include "simd/prefetch.hpp"

namespace opdock::cpu {
namespace {

// With `wraps`, a negative index counts from the end.
IndexList gather_indices(const RunContext& c, int axis, bool wraps = true) {
  const int64_t size = c.input(0).dim(axis);
  const IndexList indices = index_list(c.input(1));
  if (const IndexRange range = range_of(indices); range.least >= 0 && range.most < size)
    return indices;
  checked_indices(c.input(1), size, "index", wraps ? -size : 0);
  auto* wrapped = c.scratch<int64_t>(indices.count);
  for (int64_t i = 0; i < indices.count; ++i) {
    wrapped[i] = indices[i] < 0 ? indices[i] + size : indices[i];
  }
  return {wrapped, true, indices.count};
}

Shape gathered_shape(const InferContext& c) {
  const Shape data = c.shape(0);
  const int axis = gather_axis(c, data.rank());
  require(!c.has("match_outer") || !c.flag("match_outer"), "match_outer is not supported");
  return data.slice(0, axis).append(c.shape(1)).append(data.slice(axis + 1));
}

void infer_gradient(const InferContext& c) {
  c.expect_shape(2, gathered_shape(c));
  c.output(0, DType::float32, c.shape(0));
}

void gather_rows(const std::byte* table, int64_t size, const IndexList& indices, int64_t begin,
                 int64_t end, std::byte* target) {
  // Short rows take so few instructions that the processor runs far enough ahead by itself.
  const int64_t fetching_end = size < 32 ? 0 : indices.count - kRowsAhead;
  with_copy_of(size, [&](const auto copy) {
    indices.visit([=](const auto* rows) {
      for (int64_t entry = begin; entry < end; ++entry) {
        if (entry < fetching_end) prefetch_row(table + rows[entry + kRowsAhead] * size, size);
        copy(table + rows[entry] * size, target + entry * size);
      }
    });
  });
}

class Gather {
 public:
  explicit Gather(const KernelSetup& setup)
      : axis_(gather_axis(setup, setup.input(0).rank())), wraps_(gather_wraps(setup, axis_)) {}

  void run(const RunContext& c) const {
    const Shape shape = c.input(0).shape();
    const IndexList indices = gather_indices(c, axis_, wraps_);
    if (c.output(0).count() == 0) return;
    const Bags rows = rows_of(c, c.input(0), indices);
    const auto* table = static_cast<const std::byte*>(rows.table);
    const int64_t size = shape.count(axis_ + 1) * size_of(c.input(0).dtype());
    std::byte* target = c.output(0).bytes();
    if (rows.indices.data == nullptr) return parallel_copy(c, table, target, indices.count * size);
    c.parallel_for(shape.count(0, axis_) * indices.count, rows_per_piece(size / 4 + 1),
                   [&](int64_t at, int64_t end) {
                     for (int64_t outer = at / indices.count; at < end; ++outer) {
                       const int64_t first = outer * indices.count;
                       gather_rows(table + outer * shape[axis_] * size, size, indices, at - first,
                                   std::min(end - first, indices.count), target + first * size);
                       at = first + indices.count;
                     }
                   });
  }

 private:
  int axis_;
  bool wraps_;
};

// data, indices, dY
void gather_gradient(const RunContext& c) {
  const Bags entries{.table = c.input(2).bytes(),
                     .is_half = c.input(2).dtype() == DType::float16,
                     .width = c.input(0).shape().count(1)};
  write_rows(c, 0, merge_by_index(c, entries, gather_indices(c, 0), c.input(0).dim(0)));
}

class BatchGatherGradient {
 public:
  explicit BatchGatherGradient(const KernelSetup& setup)
      : axis_(gather_axis(setup, setup.input(0).rank())) {}

  void run(const RunContext& c) const {
    const Shape shape = c.input(0).shape();
    const IndexList indices = gather_indices(c, axis_);
    const int64_t width = shape.count(axis_ + 1);
    const auto slab = [&](int64_t outer) {
      return Scatter{c.in<float>(2) + outer * indices.count * width, indices, width,
                     c.out<float>(0) + outer * shape[axis_] * width, 0,       shape[axis_]};
    };
    const ScatterSums sums(c, slab(0), c.thread_count());
    c.parallel_for(shape.count(0, axis_), rows_per_piece((indices.count + shape[axis_]) * width),
                   [&](int64_t begin, int64_t end, int worker) {
                     for (int64_t outer = begin; outer < end; ++outer)
                       sums.run(slab(outer), 0, indices.count, worker);
                   });
  }

 private:
  int axis_;
};

Definition& define_gradient(Registry& r, const char* name, const char* doc) {
  return r.define(name, doc)
      .input("data", "As for the forward operator.", kShapeOnly)
      .input("indices", "As for the forward operator.")
      .input("dY", "The gradient of the result.")
      .output("ddata", "float32.")
      .infer(infer_gradient);
}

void declare_match_outer(Definition& definition) {
  definition.attribute("match_outer", 0, "Not supported.");
}

}  // namespace

void add_gather(Registry& r) {
  r.define(
       "Gather",
       "The slices of data that the indices name. On axis 0, a negative index counts from the end.")
      .input("data", "Dense, or on axis 0 also row_sparse.")
      .input("indices", "Any shape.")
      .output("Y", "The shape of data, with that of the indices in place of the axis.")
      .attribute("axis", 0, "The axis that the indices choose along.")
      .optional("wrap_indices", AttributeType::integer,
                "Allow negative indices; by default on axis 0.")
      .with(declare_match_outer)
      .expand(move_strings)
      .infer([](const InferContext& c) { c.output(0, c.dtype(0), gathered_shape(c)); })
      .storage([](const StorageContext& c) {
        return c.integer("axis") == 0 ? table_may_be_sparse(c) : c.dense_or_densify();
      })
      .gradient([](const GradientContext& g) {
        g.emit(g.integer("axis") == 0 ? "GatherGradient" : "BatchGatherGradient",
               {g.input(0), g.input(1), g.output_gradient(0)}, {g.input_gradient(0)});
      });
  r.kernel<Gather>("Gather", {kAnyDType, kIndex}).dense_and_sparse().runs_when_empty();

  r.define("BatchGather@2", "Gather on axis 1, so the same slices of each example.")
      .input("data", "Of at least rank 2.")
      .input("indices", "Any shape.")
      .output("Y", "The shape of data, with that of the indices in place of the axis.")
      .attribute("axis", 1, "The axis that the indices choose along.")
      .with(declare_match_outer)
      .infer([](const InferContext& c) { c.output(0, c.dtype(0), gathered_shape(c)); })
      .gradient([](const GradientContext& g) {
        g.emit("BatchGatherGradient", {g.input(0), g.input(1), g.output_gradient(0)},
               {g.input_gradient(0)});
      });
  r.kernel<Gather>("BatchGather@2", {kAnyDType, kIndex}).runs_when_empty();

  define_gradient(r, "GatherGradient",
                  "The row_sparse gradient of Gather on axis 0, with repeated indices summed.")
      .storage(gradient_is_row_sparse);
  r.kernel<gather_gradient>("GatherGradient", {kAnyDType, kIndex, kFloat32 | kFloat16}).sparse();

  define_gradient(r, "BatchGatherGradient", "The dense gradient of Gather on any axis.")
      .attribute("axis", 1, "The axis that the indices choose along.")
      .with(declare_match_outer);
  r.kernel<BatchGatherGradient>("BatchGatherGradient", {kAnyDType, kIndex, kFloat32});
}

}  // namespace opdock::cpu
