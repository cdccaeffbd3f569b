// MaxPool and AveragePool.
#include <cmath>
#include <limits>

#include "compute/broadcast.hpp"
#include "compute/plane_windows.hpp"
#include "compute/reduction.hpp"
#include "compute/window_runs.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/pooling.hpp"
#include "simd/pooling.hpp"

namespace opdock::cpu {
namespace {

struct Pooling : PoolShape {
  const WindowAxis& across() const { return window.axes[2]; }
  int64_t input_row() const { return across().size * inner; }
  int64_t output_row() const { return across().steps * inner; }
  int64_t rows_per_plane() const { return window.axes[0].steps * window.axes[1].steps; }
  int64_t input_plane() const { return window.product(&WindowAxis::size) * inner; }

  bool halves() const {
    const auto is_halved = [](const WindowAxis& a) {
      return a.kernel == 2 && a.stride == 2 && a.head == 0 && a.size == 2 * a.steps;
    };
    return window.rank == 2 && inner == 1 && is_halved(window.axes[1]) && is_halved(window.axes[2]);
  }

  // Calls visit(offset) for each input row under the output row, and returns how many there are.
  template <class Visit>
  int64_t for_each_input_row(int64_t row, const Visit& visit) const {
    const WindowSpan depth(window.axes[0], row % rows_per_plane() / window.axes[1].steps);
    const WindowSpan height(window.axes[1], row % window.axes[1].steps);
    for (int64_t d = depth.begin; d < depth.end; ++d) {
      for (int64_t h = height.begin; h < height.end; ++h) {
        visit(row / rows_per_plane() * input_plane() + (d * window.axes[1].size + h) * input_row());
      }
    }
    return depth.size() * height.size();
  }

  float divisor(int64_t rows, const WindowSpan& span) const {
    return static_cast<float>(std::max<int64_t>(
        counts_padding ? window.product(&WindowAxis::kernel) : rows * span.size(), 1));
  }
};

Shape output_shape(const InferContext& c) {
  const Window window = PoolSettings(c, c.input(0).rank()).over(c.shape(0)).window;
  ImageShape image = ImageShape::of(c.shape(0), order_of(c));
  image.extent = window.output_extent();
  return image.in(order_of(c));
}

template <Reduction R>
class Pool {
 public:
  explicit Pool(const KernelSetup& setup) : settings_(setup, setup.input(0).rank()) {}

  void run(const RunContext& c) const {
    const Pooling p{settings_.over(c.input(0).shape())};
    const float* x = c.in<float>(0);
    float* y = c.out<float>(0);
    const int64_t rows = p.planes * p.rows_per_plane();
    if (p.is_global()) {
      const int64_t area = p.window.product(&WindowAxis::size);
      reduce(c, R, x, {p.planes, area, p.inner}, y, {p.planes, 1, p.inner});
      if (!kIsMax) {
        parallel_map(c, loops_.divide.scalar_right, {static_cast<float>(area)}, {y}, {y},
                     p.planes * p.inner);
      }
    } else if (p.window.rank == 2 && p.inner >= kLeastVectorChannels) {
      for_each_window_run(
          c, p.window, p.planes, p.inner, x, y,
          [&](const WindowRun& run, const Taps&, const Taps&) {
            const int64_t taps =
                p.counts_padding ? p.window.product(&WindowAxis::kernel) : run.rows * run.columns;
            kIsMax ? channelwise_.maximum(run)
                   : channelwise_.mean(run, static_cast<float>(std::max<int64_t>(taps, 1)));
          });
    } else if (kIsMax && p.halves()) {
      const int64_t width = p.across().steps;
      c.parallel_for(rows, rows_per_piece(2 * width), [&](int64_t begin, int64_t end) {
        pooling_loops().halve(x + 4 * begin * width, y + begin * width, end - begin, width);
      });
    } else {
      const int64_t stride = round_up(p.input_row(), 16);
      auto* merged = c.scratch<float>(stride * c.thread_count());
      c.parallel_for(rows, rows_per_piece(4 * p.input_row()),
                     [&](int64_t begin, int64_t end, int worker) {
                       for (int64_t row = begin; row < end; ++row) {
                         pool_row(p, x, row, merged + worker * stride, y + row * p.output_row());
                       }
                     });
    }
  }

 private:
  static constexpr bool kIsMax = R == Reduction::max;
  static constexpr int64_t kLeastVectorChannels = 2;
  static constexpr float kNothing = kIsMax ? std::numeric_limits<float>::lowest() : 0;

  // First down the columns with whole vectors, then across.
  void pool_row(const Pooling& p, const float* x, int64_t row, float* merged, float* y) const {
    const ScalarLoop combine = kIsMax ? loops_.maximum : loops_.add.both;
    const float* so_far = nullptr;
    const int64_t rows = p.for_each_input_row(row, [&](int64_t offset) {
      if (so_far != nullptr) map(combine, {}, {so_far, x + offset}, {merged}, p.input_row());
      so_far = so_far == nullptr ? x + offset : merged;
    });
    for (int64_t step = 0; step < p.across().steps; ++step, y += p.inner) {
      const WindowSpan span(p.across(), step);
      if (so_far == nullptr || span.size() == 0) {
        std::fill_n(y, p.inner, kNothing);
      } else if (p.inner == 1) {
        float result = so_far[span.begin];
        for (int64_t w = span.begin + 1; w < span.end; ++w) {
          result = kIsMax ? (std::isnan(so_far[w]) ? so_far[w] : std::max(result, so_far[w]))
                          : result + so_far[w];
        }
        *y = kIsMax ? result : result / p.divisor(rows, span);
      } else {
        std::copy_n(so_far + span.begin * p.inner, p.inner, y);
        for (int64_t w = span.begin + 1; w < span.end; ++w) {
          map(combine, {}, {y, so_far + w * p.inner}, {y}, p.inner);
        }
        if (!kIsMax) map(loops_.divide.scalar_right, {p.divisor(rows, span)}, {y}, {y}, p.inner);
      }
    }
  }

  PoolSettings settings_;
  const ChannelwiseLoops& channelwise_ = channelwise_loops();
  const ArithmeticLoops& loops_ = arithmetic_loops();
};

// X, Y, dY
template <Reduction R>
class PoolGradient {
 public:
  explicit PoolGradient(const KernelSetup& setup) : settings_(setup, setup.input(0).rank()) {}

  void run(const RunContext& c) const {
    const Pooling p{settings_.over(c.input(0).shape())};
    const float* dy = c.in<float>(2);
    float* dx = c.out<float>(0);
    if (R == Reduction::sum && p.is_global()) {
      const int64_t area = p.window.product(&WindowAxis::size);
      expand(c, dy, {p.planes, 1, p.inner}, 1 / static_cast<float>(area), dx,
             {p.planes, area, p.inner});
    } else if (R == Reduction::max && p.halves()) {
      const int64_t width = p.across().steps;
      c.parallel_for(p.planes * p.rows_per_plane(), rows_per_piece(2 * width),
                     [&](int64_t begin, int64_t end) {
                       const int64_t at = begin * width;
                       pooling_loops().halve_gradient(c.in<float>(0) + 4 * at, c.in<float>(1) + at,
                                                      dy + at, dx + 4 * at, end - begin, width);
                     });
    } else if (p.inner == 1 && PlaneWindows::suits(p.window)) {
      R == Reduction::max ? route_to_maxima(c, p) : share_out(c, p);
    } else {
      // Windows overlap, so a plane stays with one thread.
      for_each_row(c, p.planes, 4 * p.input_plane(), [&](int64_t plane) {
        std::fill_n(dx + plane * p.input_plane(), p.input_plane(), 0.0F);
        for (int64_t row = 0; row < p.rows_per_plane(); ++row) {
          spread_row(c, p, plane * p.rows_per_plane() + row);
        }
      });
    }
  }

 private:
  static void route_to_maxima(const RunContext& c, const Pooling& pooling) {
    const PlaneWindows p(c, pooling.window, pooling.planes, 4);
    p.for_each_plane([&](int64_t plane, const auto& buffer) {
      p.split_input(c.in<float>(0) + plane * p.input_size(), buffer(0));
      p.spread_output(c.in<float>(1) + plane * p.output_size(), buffer(1));
      p.spread_output(c.in<float>(2) + plane * p.output_size(), buffer(2));
      p.for_each_phase([&](int64_t start, int64_t size, PlaneTaps covering, int64_t) {
        p.loops.sum_where_equal(buffer(0) + start, buffer(1), buffer(2), covering,
                                buffer(3) + start, size);
      });
      p.join_input(buffer(3), c.out<float>(0) + plane * p.input_size());
    });
  }

  static void share_out(const RunContext& c, const Pooling& pooling) {
    const PlaneWindows p(c, pooling.window, pooling.planes, 3);
    auto* ones = c.scratch<float>(p.taps().count);
    std::fill_n(ones, p.taps().count, 1.0F);
    auto* shares = c.scratch<float>(p.output_size());
    for (int64_t row = 0, at = 0; row < pooling.rows_per_plane(); ++row) {
      const int64_t rows = WindowSpan(pooling.window.axes[1], row).size();
      for (int64_t step = 0; step < pooling.across().steps; ++step)
        shares[at++] = 1 / pooling.divisor(rows, WindowSpan(pooling.across(), step));
    }
    const ScalarLoop multiply = arithmetic_loops().multiply.both;
    p.for_each_plane([&](int64_t plane, const auto& buffer) {
      map(multiply, {}, {c.in<float>(2) + plane * p.output_size(), shares}, {buffer(0)},
          p.output_size());
      p.spread_output(buffer(0), buffer(1));
      p.for_each_phase([&](int64_t start, int64_t size, PlaneTaps covering, int64_t) {
        p.loops.correlate(buffer(1), covering, ones, 0, buffer(2) + start, size);
      });
      p.join_input(buffer(2), c.out<float>(0) + plane * p.input_size());
    });
  }

  static void spread_row(const RunContext& c, const Pooling& p, int64_t row) {
    const float* x = c.in<float>(0);
    const float* y = c.in<float>(1);
    const float* dy = c.in<float>(2);
    float* dx = c.out<float>(0);
    const int64_t rows = p.for_each_input_row(row, [](int64_t) {});
    p.for_each_input_row(row, [&](int64_t offset) {
      for (int64_t step = 0; step < p.across().steps; ++step) {
        const WindowSpan span(p.across(), step);
        const int64_t out = row * p.output_row() + step * p.inner;
        const float share = R == Reduction::max ? 0 : 1 / p.divisor(rows, span);
        for (int64_t in = offset + span.begin * p.inner; in < offset + span.end * p.inner;
             in += p.inner) {
          for (int64_t i = 0; i < p.inner; ++i) {
            dx[in + i] += R == Reduction::max ? (x[in + i] == y[out + i] ? dy[out + i] : 0)
                                              : share * dy[out + i];
          }
        }
      }
    });
  }

  PoolSettings settings_;
};

template <Reduction R>
void add_pool(Registry& r, const char* name, const char* doc, const char* gradient_doc) {
  const auto declare = [](Definition& definition) {
    definition.with(PoolSettings::declare);
    if (R == Reduction::sum) {
      definition.attribute("count_include_pad", 0, "Padding counts in the divisor.");
    }
  };
  r.define(name, doc)
      .input("X", "N x C x extent, or channels last.")
      .output("Y", "A pixel for each position of the window.")
      .with(declare)
      .in_any_order()
      .infer([](const InferContext& c) { c.output(0, c.dtype(0), output_shape(c)); })
      .gradient([](const GradientContext& g) {
        g.emit(concat(g.type(), "Gradient").c_str(),
               {g.input(0), g.output(0), g.output_gradient(0)}, {g.input_gradient(0)});
      });
  r.kernel<Pool<R>>(name, {kFloat32});

  const char* gradient = r.keep(concat(name, "Gradient"));
  const uint32_t use = R == Reduction::max ? 0 : kShapeOnly;
  r.define(gradient, gradient_doc)
      .input("X", "As for the forward operator.", use)
      .input("Y", "What the forward operator gave.", use)
      .input("dY", "The gradient of the result.")
      .output("dX", "The gradient of X.")
      .with(declare)
      .infer([](const InferContext& c) {
        c.expect_shape(1, output_shape(c));
        c.expect_like(2, 1);
        c.output_like(0, 0);
      });
  r.kernel<PoolGradient<R>>(gradient, {kFloat32});
}

}  // namespace

void add_pooling(Registry& r) {
  add_pool<Reduction::max>(r, "MaxPool", "The maximum under a sliding window.",
                           "Gives a window's whole gradient to each of its maxima.");
  add_pool<Reduction::sum>(r, "AveragePool", "The mean under a sliding window.",
                           "The gradient of AveragePool.");
}

}  // namespace opdock::cpu
