// The second versions of MaxPool and AveragePool, for what the first ones cannot do.
#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>

#include "compute/dtypes.hpp"
#include "compute/parallel.hpp"
#include "conv/sliding.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/lists.hpp"
#include "simd/arithmetic.hpp"
#include "simd/strided_runs.hpp"

namespace opdock::cpu {
namespace {

Sliding pooled_window(const Node& node, const Shape& x) {
  return SlidingSettings(node, x.rank() - 2).over(x.slice(2));
}

void infer_general_pool(const InferContext& c) {
  const Shape y =
      c.shape(0).slice(0, 2).append(pooled_window(c, c.shape(0)).all(&WindowAxis::steps));
  c.output(0, c.dtype(0), y);
  c.output(1, DType::int64, y);
}

template <bool IsMax>
void expand_general_pool(const Expansion& e) {
  if (e.input(0).dtype() != DType::float32) return widen_numbers(e);
  e.infer();
  const SlidingSettings settings(e, e.input(0).rank() - 2);
  const Sliding window = pooled_window(e, e.input(0).shape());
  const bool counts_padding = !IsMax && e.flag("count_include_pad");
  const bool is_same = !settings.has_fixed_pads();
  const auto suits = [&](const WindowAxis& a) {
    const bool covers = a.kernel >= a.stride;
    return a.dilation == 1 && std::max(a.head, a.tail) < a.kernel &&
           (!is_same || (covers && settings.pads_more_after())) &&
           (!settings.rounds_up() || (covers && a.head == a.tail && !counts_padding));
  };
  if (e.output_count() > 1 || (!IsMax && e.flag("sum")) || window.rank > kMaxWindowRank ||
      !std::all_of(window.axes.begin(), window.axes.begin() + window.rank, suits)) {
    return;
  }
  const std::vector<int64_t> pads = is_same ? std::vector<int64_t>() : window.pads();
  e.outputs(e.emit(IsMax ? "MaxPool" : "AveragePool", e.inputs(), 1,
                   {{"kernels", window.all(&WindowAxis::kernel)},
                    {"strides", window.all(&WindowAxis::stride)},
                    {"pads", pads},
                    {"legacy_pad", is_same ? 2 : (settings.rounds_up() ? 3 : 0)},
                    {"count_include_pad", counts_padding}}));
}

class GeneralMaxPool {
 public:
  explicit GeneralMaxPool(const KernelSetup& setup)
      : settings_(setup, setup.input(0).rank() - 2),
        is_column_major_(setup.flag("storage_order")) {}

  void run(const RunContext& c) const {
    visit_among<float, double, int32_t>(c.input(0).dtype(), [&]<class T>(T) {
      // The vector loop counts places in 32 bits.
      if constexpr (std::is_same_v<T, float>) {
        if (c.input(0).shape().count(2) <= INT32_MAX) return pool<float, int32_t>(c);
      }
      pool<T, int64_t>(c);
    });
  }

 private:
  template <class T, class Place>
  void pool(const RunContext& c) const {
    const Shape extent = c.input(0).shape().slice(2);
    const Sliding window = settings_.over(extent);
    const int64_t size = extent.count();
    const int64_t steps = c.output(0).shape().count(2);
    auto* places = c.scratch<Place>(steps * c.thread_count());
    auto* indices = c.out<int64_t>(1);
    const auto raise = strided_run_loops().raise;
    const auto pool_plane = [&](int64_t plane, Place* best) {
      const T* x = c.in<T>(0) + plane * size;
      T* y = c.out<T>(0) + plane * steps;
      std::fill_n(y, steps, std::numeric_limits<T>::lowest());
      std::fill_n(best, steps, -1);
      window.for_each_run([&](const TapRun& run) {
        if constexpr (std::is_same_v<Place, int32_t>) {
          raise(x + run.input, window.stride(), static_cast<int32_t>(run.input), y + run.step,
                best + run.step, run.count);
        } else {
          for (int64_t at = run.step, from = run.input; at < run.step + run.count;
               ++at, from += window.stride()) {
            if (best[at] < 0 || x[from] > y[at] || std::isnan(x[from]))
              y[at] = x[from], best[at] = from;
          }
        }
      });
      for (int64_t i = 0; indices != nullptr && i < steps; ++i) {
        indices[plane * steps + i] =
            best[i] < 0 ? -1
                        : plane * size + (is_column_major_ ? turned(best[i], extent) : best[i]);
      }
    };
    c.parallel_for(c.output(0).count() / steps, rows_per_piece(size),
                   [&](int64_t begin, int64_t end, int worker) {
                     for (int64_t plane = begin; plane < end; ++plane)
                       pool_plane(plane, places + worker * steps);
                   });
  }

  static int64_t turned(int64_t place, const Shape& extent) {
    int64_t result = 0;
    for (int axis = extent.rank() - 1; axis >= 0; place /= extent[axis--])
      result = result * extent[axis] + place % extent[axis];
    return result;
  }

  SlidingSettings settings_;
  bool is_column_major_;
};

class GeneralAveragePool {
 public:
  explicit GeneralAveragePool(const KernelSetup& setup)
      : settings_(setup, setup.input(0).rank() - 2),
        counts_padding_(setup.flag("count_include_pad")),
        only_sums_(setup.flag("sum")) {}

  void run(const RunContext& c) const {
    const int64_t size = c.input(0).shape().count(2);
    const Sliding window = settings_.over(c.input(0).shape().slice(2));
    const int64_t steps = c.output(0).shape().count(2);
    Sliding counted = window;
    for (WindowAxis& axis : std::span(counted.axes).first(counts_padding_ ? counted.rank : 0)) {
      axis.size += std::exchange(axis.head, 0) + axis.tail;
      // What ceil_mode adds counts in ONNX's tests of dilations, and not in PyTorch, which has
      // none.
      if (axis.dilation > 1) axis.size += axis.stride;
    }
    auto* terms = c.scratch<int64_t>(steps);
    std::fill_n(terms, steps, 0);
    counted.for_each_run([&](const TapRun& run) {
      for (int64_t& count : std::span(terms + run.step, run.count)) ++count;
    });
    const auto add = strided_run_loops().add;
    visit_reals(c.input(0).dtype(), [&]<class T>(T) {
      T* divisors = c.scratch<T>(steps);
      for (int64_t i = 0; i < steps; ++i)
        divisors[i] = static_cast<T>(std::max<int64_t>(terms[i], 1));
      for_each_row(c, c.output(0).count() / steps, size, [&](int64_t plane) {
        const T* x = c.in<T>(0) + plane * size;
        T* y = c.out<T>(0) + plane * steps;
        std::fill_n(y, steps, T{0});
        window.for_each_run([&](const TapRun& run) {
          if constexpr (std::is_same_v<T, float>) {
            add(x + run.input, window.stride(), y + run.step, run.count);
          } else {
            for (int64_t i = 0; i < run.count; ++i)
              y[run.step + i] += x[run.input + i * window.stride()];
          }
        });
        if (only_sums_) return;
        if constexpr (std::is_same_v<T, float>) {
          map(arithmetic_loops().divide.both, {}, {y, divisors}, {y}, steps);
        } else {
          for (int64_t i = 0; i < steps; ++i) y[i] /= divisors[i];
        }
      });
    });
  }

 private:
  SlidingSettings settings_;
  bool counts_padding_;
  bool only_sums_;
};

template <bool IsMax>
Definition& define_general_pool(Registry& r, const char* name, const char* doc) {
  return r.define(name, doc)
      .input("X", "N x C x extent.")
      .output("Y", "A pixel for each position of the window.")
      .with(SlidingSettings::declare)
      .attribute("ceil_mode", 0, "Round the number of positions up.")
      .expand(expand_general_pool<IsMax>)
      .infer(infer_general_pool);
}

template <bool IsMax>
void add_global_pool(Registry& r, const char* name, const char* doc) {
  r.define(name, doc)
      .input("X", "N x C x extent.")
      .output("Y", "X with size 1 on each spatial axis.")
      .expand([](const Expansion& e) {
        const Tensor x = e.input(0);
        if (x.dtype() == DType::float32 && x.rank() == 4)
          return e.output(
              0, e.compute(IsMax ? "MaxPool" : "AveragePool", {e.in(0)}, {{"global_pooling", 1}}));
        e.output(0, e.compute(IsMax ? "ReduceMax@2" : "ReduceMean@2",
                              {e.in(0), e.list(axis_range(2, x.rank()))},
                              {{"noop_with_empty_axes", 1}}));
      });
}

}  // namespace

void add_general_pooling(Registry& r) {
  define_general_pool<true>(r, "MaxPool@2",
                            "The maximum under a sliding window, over any number of spatial axes.")
      .output("indices", "Of each maximum in the flattened X, as int64.", kOptional)
      .attribute("storage_order", 0,
                 "1 flattens the spatial axes in reverse order for the indices.");
  r.kernel<GeneralMaxPool>("MaxPool@2", {kReals | kInt32});

  define_general_pool<false>(r, "AveragePool@2",
                             "The mean under a sliding window, over any number of spatial axes.")
      .attribute("count_include_pad", 0, "Padding counts in the divisor.")
      .attribute("sum", 0, "Do not divide.");
  r.kernel<GeneralAveragePool>("AveragePool@2", {kReals});

  add_global_pool<true>(r, "GlobalMaxPool@2", "The maximum of each channel of each image.");
  add_global_pool<false>(r, "GlobalAveragePool@2", "The mean of each channel of each image.");
}

}  // namespace opdock::cpu
