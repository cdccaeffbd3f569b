#include <algorithm>
#include <span>

#include "compute/copies.hpp"
#include "compute/dtypes.hpp"
#include "compute/parallel.hpp"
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

// Each row of the whole is a row of each part, one after the other.
template <bool Joins>
class Parts {
 public:
  explicit Parts(const KernelSetup& setup)
      : axis_(joining_axis(setup, (Joins ? setup.output(0) : setup.input(0)).rank())) {}

  void run(const RunContext& c) const {
    const Tensor whole = Joins ? c.output(0) : c.input(0);
    if (whole.count() == 0) return;
    const int64_t rows = whole.shape().count(0, axis_);
    const int64_t width = whole.byte_size() / rows;
    const int count = Joins ? c.input_count() : c.output_count();
    auto* parts = c.scratch<Part>(count);
    for (int64_t i = 0, start = 0; i < count; start += parts[i++].size) {
      const auto index = static_cast<int>(i);
      if constexpr (Joins) {
        const int64_t size = c.input(index).byte_size() / rows;
        parts[i] = {c.input(index).bytes(), size, c.output(0).bytes() + start, width, size};
      } else {
        const int64_t size = c.output(index).byte_size() / rows;
        parts[i] = {whole.bytes() + start, width, c.output(index).bytes(), size, size};
      }
    }
    // Row by row, the whole is one stream. That needs no plan, but a call for each piece.
    const bool is_small = rows <= kFewRows && whole.byte_size() <= kGrain;
    if (is_small || (width >= kLeastPiece * count && rows > kFewRows)) {
      const auto copy = arithmetic_loops().copy;
      return for_each_row(c, rows, width / 8, [&](int64_t row) {
        for (const Part& p : std::span(parts, count)) {
          const std::byte* source = p.source + row * p.source_stride;
          std::byte* target = p.target + row * p.target_stride;
          p.size >= 64 ? copy(source, target, p.size) : void(std::copy_n(source, p.size, target));
        }
      });
    }
    for (const Part& p : std::span(parts, count))
      copy_rows(c, p.source, p.source_stride, p.target, p.target_stride, rows, p.size);
  }

 private:
  static constexpr int64_t kFewRows = 16;
  static constexpr int64_t kLeastPiece = 256;

  struct Part {
    const std::byte* source;
    int64_t source_stride;
    std::byte* target;
    int64_t target_stride;
    int64_t size;
  };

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
  r.kernel<Parts<true>>("Concat", {kAnyDType});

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
  r.kernel<Parts<false>>("Split", {kAnyDType});
}

}  // namespace opdock::cpu
