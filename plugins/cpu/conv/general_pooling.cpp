// The second versions of MaxPool and AveragePool, for what the first ones cannot do.
#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>

#include "compute/dtypes.hpp"
#include "compute/parallel.hpp"
#include "conv/general_gradients.hpp"
#include "conv/sliding.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/lists.hpp"
#include "simd/arithmetic.hpp"
#include "simd/interleave.hpp"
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
  const char* first_version = IsMax ? "MaxPool" : "AveragePool";
  if (!takes_as_it_is(e, first_version)) return widen_numbers(e);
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
    return widen_numbers(e);
  }
  const std::vector<int64_t> pads = is_same ? std::vector<int64_t>() : window.pads();
  e.outputs(e.emit(first_version, e.inputs(), 1,
                   {{"kernels", window.all(&WindowAxis::kernel)},
                    {"strides", window.all(&WindowAxis::stride)},
                    {"pads", pads},
                    {"legacy_pad", is_same ? 2 : (settings.rounds_up() ? 3 : 0)},
                    {"count_include_pad", counts_padding}}));
}

// Planes of floats whose rows would not fill vectors are interleaved, and pooled side by side.
template <class T>
class PooledPlanes {
 public:
  PooledPlanes(const RunContext& c, const Sliding& window)
      : size(c.input(0).shape().count(2)),
        steps(c.output(0).shape().count(2)),
        c_(c),
        window_(window),
        planes_(c.output(0).count() / steps),
        most_(std::is_same_v<T, float> && planes_ >= 8 && size + steps <= 2048 &&
                      window.axes[window.rank - 1].steps < 24
                  ? 64
                  : 1) {}

  // Of the outputs that a worker has at a time.
  int64_t room() const { return most_ * steps; }

  // For each group of planes, calls begin(y, outputs, worker), and then
  // take(x, position, stride, y, step, count, worker) for each run. With the results in place, it
  // calls finish(plane, lane, lanes, worker) for each plane.
  template <class Begin, class Take, class Finish>
  void pool(const Begin& begin, const Take& take, const Finish& finish) const {
    const int64_t turned_size = most_ > 1 ? most_ * (size + steps) : 0;
    T* turned = c_.scratch<T>(turned_size * c_.thread_count());
    const auto pool_group = [&](int64_t first, int64_t lanes, int worker) {
      const T* x = c_.in<T>(0) + first * size;
      T* const result = c_.out<T>(0) + first * steps;
      T* y = result;
      if (lanes > 1) {
        y = turned + worker * turned_size;
        turn(x, lanes, size, y + room());
        x = y + room();
      }
      begin(y, steps * lanes, worker);
      window_.for_each_run([&](const TapRun& run) {
        const int64_t stride = window_.stride();
        if (lanes == 1 || stride == 1)
          return take(x, run.input * lanes, stride, y, run.step * lanes, run.count * lanes, worker);
        for (int64_t i = 0; i < run.count; ++i)
          take(x, (run.input + i * stride) * lanes, 1, y, (run.step + i) * lanes, lanes, worker);
      });
      if (lanes > 1) turn(y, steps, lanes, result);
      for (int64_t lane = 0; lane < lanes; ++lane) finish(first + lane, lane, lanes, worker);
    };
    c_.parallel_for(planes_, round_up(rows_per_piece(size), most_),
                    [&](int64_t first, int64_t end, int worker) {
                      for (; first < end; first += most_)
                        pool_group(first, std::min(most_, end - first), worker);
                    });
  }

  const int64_t size;
  const int64_t steps;

 private:
  static void turn(const T* source, int64_t rows, int64_t columns, T* target) {
    if constexpr (std::is_same_v<T, float>)
      transpose_matrix(source, columns, rows, columns, target, rows);
  }

  const RunContext& c_;
  const Sliding& window_;
  int64_t planes_;
  int64_t most_;  // in a group
};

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
    const PooledPlanes<T> p(c, window);
    auto* places = c.scratch<Place>(p.room() * c.thread_count());
    auto* indices = c.out<int64_t>(1);
    const auto raise = strided_run_loops().raise;
    const auto begin = [&](T* y, int64_t count, int worker) {
      std::fill_n(y, count, std::numeric_limits<T>::lowest());
      std::fill_n(places + worker * p.room(), count, -1);
    };
    const auto take = [&](const T* x, int64_t from, int64_t stride, T* y, int64_t at, int64_t count,
                          int worker) {
      Place* best = places + worker * p.room();
      if constexpr (std::is_same_v<Place, int32_t>) {
        raise(x + from, stride, static_cast<int32_t>(from), y + at, best + at, count);
      } else {
        for (const int64_t end = at + count; at < end; ++at, from += stride) {
          if (best[at] < 0 || x[from] > y[at] || std::isnan(x[from]))
            y[at] = x[from], best[at] = from;
        }
      }
    };
    p.pool(begin, take, [&](int64_t plane, int64_t lane, int64_t lanes, int worker) {
      for (int64_t i = 0; indices != nullptr && i < p.steps; ++i) {
        const Place best = places[worker * p.room() + i * lanes + lane];
        const int64_t place = lanes == 1 ? best : best / static_cast<Place>(lanes);
        indices[plane * p.steps + i] =
            best < 0 ? -1 : plane * p.size + (is_column_major_ ? turned(place, extent) : place);
      }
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
      const auto begin = [](T* y, int64_t count, int) { std::fill_n(y, count, T{0}); };
      const auto take = [&](const T* x, int64_t from, int64_t stride, T* y, int64_t at,
                            int64_t count, int) {
        if constexpr (std::is_same_v<T, float>) {
          add(x + from, stride, y + at, count);
        } else {
          for (int64_t i = 0; i < count; ++i) y[at + i] += x[from + i * stride];
        }
      };
      T* results = c.out<T>(0);
      PooledPlanes<T>(c, window).pool(begin, take, [&](int64_t plane, int64_t, int64_t, int) {
        T* y = results + plane * steps;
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
      .infer(infer_general_pool)
      .gradient(backward < IsMax ? differentiate_max_pool : differentiate_average_pool >);
}

template <bool IsMax>
void add_global_pool(Registry& r, const char* name, const char* doc) {
  r.define(name, doc)
      .input("X", "N x C x extent.")
      .output("Y", "X with size 1 on each spatial axis.")
      .expand([](const Expansion& e) {
        const Tensor x = e.input(0);
        const char* pooling = IsMax ? "MaxPool" : "AveragePool";
        if (x.rank() == 4 && takes_as_it_is(e, pooling))
          return e.output(0, e.compute(pooling, {e.in(0)}, {{"global_pooling", 1}}));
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
