// ArgMax and TopK. NaN counts as the largest value, and of equal values the lower index wins.
#include "simd/selection.hpp"
#include "compute/indices.hpp"
#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/reductions.hpp"
#include "simd/rows.hpp"

namespace opdock::cpu {
namespace {

// Lines::start, without its divisions where the lines lie one after another.
int64_t line_start(const Lines& lines, int64_t line, int64_t size) {
  return lines.stride == 1 ? line * size : lines.start(line, size);
}

struct ArgMax : AlongAxis {
  using AlongAxis::AlongAxis;

  static void infer(const InferContext& c) { c.output(0, DType::int64, searched_shape(c)); }

  void run(const RunContext& c) const {
    const Lines lines = lines_of(c.input(0));
    const float* x = c.in<float>(0);
    auto* found = c.out<int64_t>(0);
    if (lines.stride == 1) {
      return c.parallel_for(lines.count, rows_per_piece(lines.length),
                            [&](int64_t begin, int64_t end) {
                              row_loops().find_largest(x + begin * lines.length, end - begin,
                                                       lines.length, found + begin);
                            });
    }
    const int64_t width = std::min(lines.stride, kMostSearchedColumns);
    const int64_t strips = ceil_div(lines.stride, width);
    const auto search = selection_loops().find_in_columns;
    for_each_row(c, lines.count / lines.stride * strips, lines.length * width, [&](int64_t item) {
      const int64_t column = item % strips * width;
      const int64_t line = item / strips * lines.stride + column;
      search(x + lines.start(line, lines.length), lines.stride, lines.length,
             std::min(width, lines.stride - column), found + line);
    });
  }
};

struct TopK : AlongAxis {
  using AlongAxis::AlongAxis;

  static void infer(const InferContext& c) {
    require(c.integer("k") >= 0, "k is negative: ", c.integer("k"));
    const Shape shape =
        c.shape(0).with(canonical_axis(c.integer("axis"), c.input(0).rank()), c.integer("k"));
    c.output(0, c.dtype(0), shape);
    c.output(1, DType::int64, shape);
    c.output(2, DType::int64, {shape.count()});
  }

  void run(const RunContext& c) const {
    const Lines lines = lines_of(c.input(0));
    const int64_t k = lines_of(c.output(0)).length;
    const int64_t found = std::min(k, lines.length);
    const int64_t room = lines.length + kSelectionSlack;
    auto* keys = c.scratch<int32_t>(2 * room * c.thread_count());
    auto* positions = c.scratch<int64_t>(2 * room * c.thread_count());
    auto* copies = c.scratch<float>(lines.stride == 1 ? 0 : room * c.thread_count());
    const auto search = selection_loops().find_top;
    const float* all = c.in<float>(0);
    auto* values = c.out<float>(0);
    auto* indices = c.out<int64_t>(1);
    auto* flat_indices = c.out<int64_t>(2);
    const auto write = [&](int64_t line, int64_t start, const auto* order, int64_t order_step) {
      for (int64_t i = 0, at = line_start(lines, line, k); i < k; ++i, at += lines.stride) {
        const int64_t index = i < found ? order[i * order_step] : -1;
        const int64_t flat = index >= 0 ? start + index * lines.stride : -1;
        values[at] = index >= 0 ? all[flat] : 0;
        indices[at] = index;
        if (flat_indices != nullptr) flat_indices[at] = flat;
      }
    };
    if (lines.length <= kShortLine && lines.count > 2) {
      return for_each_row(
          c, ceil_div(lines.count, kLinesAbreast), kLinesAbreast * lines.length,
          [&](int64_t block) {
            const int64_t first = block * kLinesAbreast;
            const int64_t count = std::min(kLinesAbreast, lines.count - first);
            int64_t starts[kLinesAbreast];
            float turned[kShortLine * kLinesAbreast];
            int32_t order[kShortLine * kLinesAbreast];
            for (int64_t line = 0; line < count; ++line)
              starts[line] = line_start(lines, first + line, lines.length);
            for (int64_t i = 0; i < lines.length; ++i) {
              for (int64_t line = 0; line < count; ++line)
                turned[i * kLinesAbreast + line] = all[starts[line] + i * lines.stride];
            }
            selection_loops().find_top_abreast(turned, count, lines.length, found, order);
            for (int64_t line = 0; line < count; ++line)
              write(first + line, starts[line], order + line, kLinesAbreast);
          });
    }
    c.parallel_for(lines.count, rows_per_piece(lines.length),
                   [&](int64_t begin, int64_t end, int worker) {
                     const int64_t own = 2 * worker * room;
                     const Candidates memory{keys + own, positions + own, positions + own + room};
                     for (int64_t line = begin; line < end; ++line) {
                       const int64_t start = line_start(lines, line, lines.length);
                       const float* x = all + start;
                       if (lines.stride > 1) {
                         for (int64_t i = 0; i < lines.length; ++i)
                           copies[worker * room + i] = x[i * lines.stride];
                         x = copies + worker * room;
                       }
                       if (found > 0) search(x, lines.length, found, memory);
                       write(line, start, memory.order, 1);
                     }
                   });
  }
};

struct TopKGradient : AlongAxis {
  using AlongAxis::AlongAxis;

  static void infer(const InferContext& c) {
    c.expect_shape(1, c.shape(0));
    c.expect_shape(0,
                   c.shape(2).with(canonical_axis(c.integer("axis"), c.input(2).rank()), kUnknown));
    c.output_like(0, 2);
  }

  void run(const RunContext& c) const {
    const Lines lines = lines_of(c.output(0));
    const int64_t k = lines_of(c.input(0)).length;
    const IndexList indices = checked_indices(c.input(1), lines.length, "index", -1);
    zero(c, c.output(0));
    const float* dy = c.in<float>(0);
    float* all = c.out<float>(0);
    for_each_row(c, lines.count, k, [&](int64_t line) {
      float* dx = all + line_start(lines, line, lines.length);
      for (int64_t i = 0, at = line_start(lines, line, k); i < k; ++i, at += lines.stride) {
        if (indices[at] >= 0) dx[indices[at] * lines.stride] = dy[at];
      }
    });
  }
};

void declare_axis(Definition& definition) {
  definition.attribute("axis", -1, "The axis to search along.");
}

}  // namespace

void add_selection(Registry& r) {
  r.define("ArgMax", "The index of the largest value along an axis; of equal ones, the first.")
      .input("X", "Any shape.")
      .output("indices", "int64.")
      .with(declare_axis)
      .attribute("keepdims", 1, "Keep that axis, with size 1.")
      .infer(ArgMax::infer)
      .no_gradient();
  r.kernel<ArgMax>("ArgMax", {kFloat32});

  r.define("TopK",
           "The k largest values along an axis, falling. A shorter axis is filled up with 0 at "
           "index -1.")
      .input("X", "Any shape.")
      .output("values", "The shape of X, with k along the axis.")
      .output("indices", "int64.")
      .output("flat_indices", "Into the flattened X.", kOptional)
      .required("k", AttributeType::integer, "How many.")
      .with(declare_axis)
      .infer(TopK::infer)
      .gradient([](const GradientContext& g) {
        g.emit("TopKGradient", {g.output_gradient(0), g.output(1), g.input(0)},
               {g.input_gradient(0)});
      });
  r.kernel<TopK>("TopK", {kFloat32});

  r.define("TopKGradient", "The gradient of TopK.")
      .input("dvalues", "The gradient of values.")
      .input("indices", "As for the forward operator.")
      .input("X", "As for the forward operator.", kShapeOnly)
      .output("dX", "The gradient of X.")
      .with(declare_axis)
      .infer(TopKGradient::infer);
  r.kernel<TopKGradient>("TopKGradient", {kFloat32, kIndex, kFloat32});
}

}  // namespace opdock::cpu
