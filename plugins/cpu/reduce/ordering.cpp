// ArgMax, ArgMin, TopK and Unique for any dtype.
#include <cmath>
#include <numeric>
#include <utility>

#include "compute/dtypes.hpp"
#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/backward.hpp"
#include "opdock/standard/lists.hpp"
#include "opdock/standard/reductions.hpp"

namespace opdock::cpu {
namespace {

// Keys that sort as the elements do, with NaN last. So each algorithm is compiled once.
const uint64_t* sort_keys(const RunContext& c, bool is_falling, bool is_nan_first) {
  constexpr uint64_t kSign = uint64_t{1} << 63U;
  auto* keys = c.scratch<uint64_t>(c.input(0).count());
  const uint64_t flip = is_falling ? ~uint64_t{0} : 0;
  visit_wide_numbers(c.input(0).dtype(), [&]<class T>(T) {
    const T* x = c.in<T>(0);
    for_each_row(c, c.input(0).count(), 1, [&](int64_t i) {
      if constexpr (std::is_floating_point_v<T>) {
        const auto bits = std::bit_cast<uint64_t>(x[i] == 0 ? 0.0 : double{x[i]});
        const uint64_t of_nan = is_nan_first ? 0 : ~uint64_t{0};
        keys[i] = std::isnan(x[i]) ? of_nan : ((bits & kSign) != 0 ? ~bits : bits | kSign) ^ flip;
      } else {
        keys[i] = static_cast<uint64_t>(x[i]) ^ (std::is_signed_v<T> ? kSign : 0) ^ flip;
      }
    });
  });
  return keys;
}

template <bool IsMax>
struct ArgExtreme : AlongAxis {
  explicit ArgExtreme(const KernelSetup& setup)
      : AlongAxis(setup), takes_last(setup.flag("select_last_index")) {}

  static void infer(const InferContext& c) { c.output(0, DType::int64, searched_shape(c)); }

  static void expand(const Expansion& e) {
    if (compute_wider(e, wider_number) || e.input(0).dtype() != DType::float32 ||
        e.flag("select_last_index"))
      return;
    e.outputs(e.emit("ArgMax", {IsMax ? e.in(0) : e.compute("Negative", {e.in(0)})}, 1,
                     {{"axis", e.integer("axis")}, {"keepdims", e.flag("keepdims")}}));
  }

  void run(const RunContext& c) const {
    const Lines lines = lines_of(c.input(0));
    const uint64_t* keys = sort_keys(c, IsMax, true);
    for_each_row(c, lines.count, lines.length, [&](int64_t line) {
      const uint64_t* own = keys + lines.start(line, lines.length);
      int64_t best = 0;
      for (int64_t i = 1; i < lines.length; ++i) {
        const uint64_t so_far = own[best * lines.stride];
        if (takes_last ? own[i * lines.stride] <= so_far : own[i * lines.stride] < so_far) best = i;
      }
      c.out<int64_t>(0)[line] = best;
    });
  }

  bool takes_last;
};

struct TopOrBottom : AlongAxis {
  explicit TopOrBottom(const KernelSetup& setup)
      : AlongAxis(setup), is_top(setup.flag("largest")) {}

  static void infer(const InferContext& c) {
    const Shape shape = c.shape(0);
    const int axis = canonical_axis(c.integer("axis"), shape.rank());
    const int64_t k = known_size(c, 1);
    require(shape[axis] == kUnknown || k <= shape[axis], "k is ", k, ", but axis ", axis, " of ",
            shape, " is shorter");
    c.output(0, c.dtype(0), shape.with(axis, k));
    c.output(1, DType::int64, shape.with(axis, k));
  }

  void run(const RunContext& c) const {
    const Lines lines = lines_of(c.input(0));
    const int64_t k = c.input(1).integer(0);
    const int64_t size = size_of(c.input(0).dtype());
    const uint64_t* keys = sort_keys(c, is_top, is_top);
    using Entry = std::pair<uint64_t, int64_t>;
    auto* room = c.scratch<Entry>(lines.length * c.thread_count());
    c.parallel_for(
        lines.count, rows_per_piece(lines.length), [&](int64_t begin, int64_t end, int worker) {
          Entry* entries = room + worker * lines.length;
          for (int64_t line = begin; line < end; ++line) {
            const int64_t start = lines.start(line, lines.length);
            for (int64_t i = 0; i < lines.length; ++i)
              entries[i] = {keys[start + i * lines.stride], i};
            std::partial_sort(entries, entries + k, entries + lines.length);
            for (int64_t i = 0, at = lines.start(line, k); i < k; ++i, at += lines.stride) {
              c.out<int64_t>(1)[at] = entries[i].second;
              std::copy_n(c.input(0).bytes() + (start + entries[i].second * lines.stride) * size,
                          size, c.output(0).bytes() + at * size);
            }
          }
        });
  }

  bool is_top;
};

// Of the slices along the first axis.
struct DistinctSlices {
  explicit DistinctSlices(const KernelSetup& setup) : is_sorted(setup.flag("sorted")) {}

  void run(const RunContext& c) const {
    const int64_t count = c.input(0).dim(0);
    const int64_t width = c.input(0).shape().count(1);
    const uint64_t* keys = sort_keys(c, false, false);
    const auto is_before = [&](int64_t a, int64_t b) {
      return std::lexicographical_compare(keys + a * width, keys + (a + 1) * width,
                                          keys + b * width, keys + (b + 1) * width);
    };
    const std::span order(c.scratch<int64_t>(count), static_cast<size_t>(count));
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, is_before);
    std::vector<std::span<const int64_t>> groups;
    for (auto first = order.begin(); first != order.end();) {
      const auto last = std::upper_bound(first, order.end(), *first, is_before);
      groups.emplace_back(std::exchange(first, last), last);
    }
    if (!is_sorted) std::ranges::sort(groups, {}, [](const auto& group) { return group.front(); });
    auto* firsts = c.allocate(0, {std::ssize(groups)}).data<int64_t>();
    auto* counts = c.allocate(2, {std::ssize(groups)}).data<int64_t>();
    for (int64_t g = 0; g < std::ssize(groups); ++g) {
      firsts[g] = groups[g].front();
      counts[g] = std::ssize(groups[g]);
      for (const int64_t slice : groups[g]) c.out<int64_t>(1)[slice] = g;
    }
  }

  bool is_sorted;
};

template <bool IsMax>
void add_arg_extreme(Registry& r, const char* name, const char* doc) {
  r.define(name, doc)
      .input("X", "Any shape and dtype.")
      .output("indices", "int64.")
      .attribute("axis", 0, "The axis to search along.")
      .attribute("keepdims", 1, "Keep that axis, with size 1.")
      .attribute("select_last_index", 0, "Of equal values take the last, not the first.")
      .expand(ArgExtreme<IsMax>::expand)
      .infer(ArgExtreme<IsMax>::infer)
      .no_gradient();
  r.kernel<ArgExtreme<IsMax>>(name, {kWideNumbers});
}

void differentiate_top(const Backward& b) {
  b.give(0, b.compute("ScatterElements@2", {b.filled(0, b.x()), b.forward_output(1), b.dy()},
                      {{"axis", b.integer("axis")}}));
}

}  // namespace

void add_ordering(Registry& r) {
  add_arg_extreme<true>(r, "ArgMax@2", "The index of the largest value along an axis. NaN wins.");
  add_arg_extreme<false>(r, "ArgMin@2", "The index of the smallest value along an axis. NaN wins.");

  r.define("TopK@2",
           "The k largest values along an axis, falling, or the k smallest, rising. Of equal ones "
           "the first wins, and NaN is the largest.")
      .input("X", "Any shape and dtype.")
      .input("k", "One integer, up to the size of the axis.", kReadByInference)
      .output("values", "The shape of X, with k along the axis.")
      .output("indices", "int64.")
      .attribute("axis", -1, "The axis to search along.")
      .attribute("largest", 1, "Or else the smallest.")
      .expand(widen_numbers)
      .infer(TopOrBottom::infer)
      .gradient(backward<differentiate_top>, inputs_at({0}));
  r.kernel<TopOrBottom>("TopK@2", {kWideNumbers, kIndex});

  r.define("DistinctSlices@2", "Finds the distinct slices along the first axis.")
      .input("X", "Any dtype, and at least one axis.")
      .output("indices", "For each distinct slice, where it first occurs. All outputs are int64.")
      .output("inverse", "For each slice of X, its position among the distinct ones.")
      .output("counts", "How often each occurs.")
      .attribute("sorted", 1, "In rising order, or else in that of their first occurrence.")
      .expand([](const Expansion& e) {
        if (!compute_on_string_numbers(e, 0)) widen_numbers(e);
      })
      .infer([](const InferContext& c) {
        c.output(0, DType::int64, {kUnknown});
        c.output(1, DType::int64, {c.input(0).dim(0)});
        c.output(2, DType::int64, {kUnknown});
      })
      .no_gradient();
  r.kernel<DistinctSlices>("DistinctSlices@2", {kWideNumbers});
}

}  // namespace opdock::cpu
