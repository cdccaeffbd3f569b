#include "compute/copies.hpp"
#include "compute/dtypes.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/rearrange.hpp"
#include "opdock/standard/window.hpp"

namespace opdock::cpu {
namespace {

void declare(Definition& definition) {
  definition.optional("axis", AttributeType::integer, "By default the channel axis of `order`.")
      .attribute("add_axis", 0, "The parts lack that axis.")
      .with(declare_order);
}

void infer_concat(const InferContext& c) {
  const bool adds_axis = c.flag("add_axis");
  const int axis = joining_axis(c, c.input(0).rank() + (adds_axis ? 1 : 0));
  const auto part = [&](int i) { return adds_axis ? c.shape(i).inserting(axis, 1) : c.shape(i); };
  Shape whole = part(0).with(axis, 0);
  for (int i = 0; i < c.input_count(); ++i) {
    c.expect_dtype(i, c.dtype(0));
    c.expect_rank(i, c.input(0).rank());
    require(agree(part(i).without(axis), whole.without(axis)), "'", c.input_name(i), "' ",
            c.shape(i), " and '", c.input_name(0), "' ", c.shape(0), " differ beside axis ", axis);
    whole[axis] = dim_sum(whole[axis], part(i)[axis]);
  }
  c.output(0, c.dtype(0), whole);
  c.output(1, DType::int32, {c.input_count()});
  if (whole[axis] == kUnknown) return;
  int32_t* sizes = c.contents<int32_t>(1);
  for (int i = 0; i < c.input_count(); ++i) {
    require(part(i)[axis] <= INT32_MAX, "the size of '", c.input_name(i),
            "' does not fit the int32 split_info");
    sizes[i] = static_cast<int32_t>(part(i)[axis]);
  }
}

void infer_split(const InferContext& c) {
  const Shape whole = c.shape(0);
  const int axis = joining_axis(c, whole.rank());
  const int parts = c.output_count();
  const std::span<const int64_t> listed = c.integers("split");
  if (c.input_count() == 2) {
    c.expect_integers(1);
    c.expect_count(1, parts, "one size for each output");
  } else if (listed.empty()) {
    require(whole[axis] == kUnknown || whole[axis] % parts == 0 || c.flag("uneven"), "axis ", axis,
            " of ", whole, " cannot be split into ", parts, " equal parts");
  } else {
    require(std::ssize(listed) == parts, "'split' has ", listed.size(), " sizes for ", parts,
            " outputs");
  }
  int64_t total = 0;
  for (int i = 0; i < parts; ++i) {
    int64_t size = c.input_count() == 1 && whole[axis] != kUnknown
                       ? std::min(ceil_div(whole[axis], parts), whole[axis] - total)
                       : kUnknown;
    if (c.input_count() == 2 ? c.input(1).has_contents() : !listed.empty()) {
      size = c.input_count() == 2 ? c.input(1).integer(i) : listed[i];
      require(size >= 0, "the size ", size, " of part ", i, " is negative");
    }
    total = dim_sum(total, size);
    require(!c.flag("add_axis") || agree(size, 1), "with add_axis every part has the size 1, not ",
            size);
    c.output(i, c.dtype(0), c.flag("add_axis") ? whole.without(axis) : whole.with(axis, size));
  }
  require(agree(total, whole[axis]), "the parts add up to ", total, ", but axis ", axis, " of ",
          whole, " is ", whole[axis]);
}

class Concat {
 public:
  explicit Concat(const KernelSetup& setup) : axis_(joining_axis(setup, setup.output(0).rank())) {}

  void run(const RunContext& c) const {
    const MutableTensor whole = c.output(0);
    if (whole.count() == 0) return;
    const int64_t rows = whole.shape().count(0, axis_);
    std::byte* target = whole.bytes();
    for (int i = 0; i < c.input_count(); ++i) {
      const int64_t size = c.input(i).byte_size() / rows;
      copy_rows(c, c.input(i).bytes(), size, target, whole.byte_size() / rows, rows, size);
      target += size;
    }
  }

 private:
  int axis_;
};

class Split {
 public:
  explicit Split(const KernelSetup& setup) : axis_(joining_axis(setup, setup.input(0).rank())) {}

  void run(const RunContext& c) const {
    const Tensor whole = c.input(0);
    const int64_t rows = whole.shape().count(0, axis_);
    const std::byte* source = whole.bytes();
    for (int i = 0; i < c.output_count(); ++i) {
      const int64_t size = c.output(i).byte_size() / rows;
      copy_rows(c, source, whole.byte_size() / rows, c.output(i).bytes(), size, rows, size);
      source += size;
    }
  }

 private:
  int axis_;
};

}  // namespace

void add_concat_and_split(Registry& r) {
  r.define("Concat", "Joins tensors along an axis.")
      .input("X", "Alike but for that axis.", kVariadic)
      .output("Y", "All of them, one after the other.")
      .output("split_info", "The parts' sizes, as int32.", kInferred)
      .with(declare)
      .infer(infer_concat)
      .expand(move_strings)
      .gradient([](const GradientContext& g) {
        g.emit("Split", {g.output_gradient(0), g.output(1)}, g.input_gradients());
      });
  r.kernel<Concat>("Concat", {kAnyDType});

  r.define("Split", "Cuts a tensor along an axis, into equal parts unless sizes are given.")
      .input("X", "Any shape and dtype.")
      .input("sizes", "In place of `split`.", kOptional | kReadByInference)
      .output("Y", "The parts.", kVariadic)
      .optional("split", AttributeType::integers, "The parts' sizes.")
      .with(declare)
      .attribute("uneven", 0,
                 "Without sizes, they are rounded up, and the last part takes what is left.")
      .infer(infer_split)
      .expand([](const Expansion& e) { compute_on_string_numbers(e, e.output_count()); })
      .gradient([](const GradientContext& g) {
        Names parts;
        for (int i = 0; i < g.output_count(); ++i) parts.push_back(g.output_gradient(i));
        g.emit("Concat", parts, {g.input_gradient(0), g.temporary()});
      });
  r.kernel<Split>("Split", {kAnyDType});
}

}  // namespace opdock::cpu
