#include <cstring>
#include <unordered_map>

#include "compute/bags.hpp"
#include "compute/indices.hpp"
#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/segments.hpp"

namespace opdock::cpu {
namespace {

// [examples, features], or without lengths [features].
Shape slot_shape(const InferContext& c, int lengths) {
  c.expect_rank(0, 1);
  Shape slots;
  if (lengths < c.input_count()) {
    c.expect_rank(lengths, 1);
    slots.append(c.input(lengths).count());
  }
  return slots.append(std::ssize(c.integers("mask")));
}

class MaskKernel {
 public:
  explicit MaskKernel(const KernelSetup& setup) : columns_(mask_columns(setup)) {}

 protected:
  // For each slot of the output, the last entry that fills it, or -1.
  std::span<const int64_t> entries_by_slot(const RunContext& c, int lengths) const {
    const IndexList ids = index_list(c.input(0));
    const bool has_lengths = lengths < c.input_count();
    const int64_t whole[] = {0, ids.count};
    const int64_t* offsets =
        has_lengths ? offsets_from_lengths(c, c.input(lengths), ids.count) : whole;
    const int64_t examples = has_lengths ? c.input(lengths).count() : 1;
    const int64_t width = std::ssize(columns_);
    auto* entries = c.scratch<int64_t>(examples * width);
    for_each_row(c, examples, 16 * width, [&](int64_t example) {
      std::fill_n(entries + example * width, width, -1);
      for (int64_t entry = offsets[example]; entry < offsets[example + 1]; ++entry) {
        const auto found = columns_.find(ids[entry]);
        if (found != columns_.end()) entries[example * width + found->second] = entry;
      }
    });
    return {entries, entries + examples * width};
  }

 private:
  std::unordered_map<int64_t, int64_t> columns_;
};

// ids, values, default, lengths
struct SparseToDenseMask : MaskKernel {
  using MaskKernel::MaskKernel;

  static void infer(const InferContext& c) {
    const Shape slots = slot_shape(c, 3);
    c.expect_dtype(2, c.dtype(1));
    c.expect_shape(1, c.shape(2).inserting(0, c.input(0).count()));
    c.output(0, c.dtype(1), Shape(slots).append(c.shape(2)));
    c.output(1, DType::boolean, slots);
  }

  void run(const RunContext& c) const {
    const std::span<const int64_t> entries = entries_by_slot(c, 3);
    const int64_t size = c.input(2).byte_size();
    for_each_row(c, std::ssize(entries), size, [&](int64_t slot) {
      const int64_t entry = entries[slot];
      std::memcpy(c.output(0).bytes() + slot * size,
                  entry < 0 ? c.input(2).bytes() : c.input(1).bytes() + entry * size, size);
      if (c.wants(1)) c.out<bool>(1)[slot] = entry >= 0;
    });
  }
};

// ids, dY, lengths
struct SparseToDenseMaskGradient : MaskKernel {
  using MaskKernel::MaskKernel;

  static void infer(const InferContext& c) {
    const Shape slots = slot_shape(c, 2);
    const Shape row = c.shape(1).slice(slots.rank());
    c.expect_shape(1, Shape(slots).append(row));
    c.output(0, c.dtype(1), row.inserting(0, c.input(0).count()));
  }

  void run(const RunContext& c) const {
    const std::span<const int64_t> entries = entries_by_slot(c, 2);
    const int64_t width = c.output(0).shape().count(1);
    zero(c, c.output(0));
    for_each_row(c, std::ssize(entries), width, [&](int64_t slot) {
      if (entries[slot] >= 0) {
        std::copy_n(c.in<float>(1) + slot * width, width, c.out<float>(0) + entries[slot] * width);
      }
    });
  }
};

void declare(Definition& definition) {
  definition
      .input("lengths", "Each example's number of ids; without it there is one example.", kOptional)
      .required("mask", AttributeType::integers, "The ids to keep, in the order of their columns.");
}

}  // namespace

void add_sparse_to_dense_mask(Registry& r) {
  r.define("SparseToDenseMask",
           "Lays out the values of chosen ids as columns. Of a repeated id the last value counts.")
      .input("ids", "The id of each value.")
      .input("values", "One for each id.")
      .input("default", "The value of an id that an example lacks.")
      .output("Y", "A value for each id of the mask.")
      .output("present", "Which values were given.", kOptional)
      .with(declare)
      .infer(SparseToDenseMask::infer)
      .gradient([](const GradientContext& g) {
        Names inputs{g.input(0), g.output_gradient(0)};
        if (g.input_count() == 4) inputs.push_back(g.input(3));
        g.emit("SparseToDenseMaskGradient", inputs, {g.input_gradient(1)});
      });
  r.kernel<SparseToDenseMask>("SparseToDenseMask", {kIndex, kAnyDType, kAnyDType, kIndex})
      .runs_when_empty();

  r.define("SparseToDenseMaskGradient", "The gradient of SparseToDenseMask.")
      .input("ids", "As for the forward operator.")
      .input("dY", "The gradient of the result.")
      .output("dvalues", "The gradient of values.")
      .with(declare)
      .infer(SparseToDenseMaskGradient::infer);
  r.kernel<SparseToDenseMaskGradient>("SparseToDenseMaskGradient", {kIndex, kFloat32, kIndex});
}

}  // namespace opdock::cpu
