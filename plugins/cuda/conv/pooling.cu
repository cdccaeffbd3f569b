#include <cfloat>

#include "compute/row_teams.hpp"
#include "conv/engines.hpp"
#include "conv/pooling.hpp"
#include "conv/window_indices.hpp"
#include "opdock/cuda/numbers.hpp"

namespace opdock::cuda {
namespace {

struct MaxOrSum {
  bool is_max;

  __device__ float start() const { return is_max ? -INFINITY : 0; }
  // A window may be a whole image, whose sum needs a double.
  __device__ double operator()(double a, double b) const { return is_max ? Larger{}(a, b) : a + b; }
};

// The input under one window.
struct Spans {
  WindowSpan depth;
  WindowSpan height;
  WindowSpan width;

  __device__ Spans(const WindowIndices& w, const Point& step)
      : depth(w.depth, step.depth), height(w.height, step.height), width(w.width, step.width) {}
  __device__ int64_t volume() const { return depth.size() * height.size() * width.size(); }
};

struct PoolIndices : WindowIndices {
  bool counts_padding;

  explicit PoolIndices(const PoolShape& shape)
      : WindowIndices(shape.window, shape.inner), counts_padding(shape.counts_padding) {}
  __device__ float divisor(const Spans& spans) const {
    return static_cast<float>(counts_padding ? kernel.volume() : spans.volume());
  }
};

template <class T>
__global__ void pool_kernel(PoolIndices w, MaxOrSum combine, int64_t count, const T* x, T* y) {
  for (const int64_t i : grid_range(count)) {
    int64_t plane = i;
    const int64_t lane = take(plane, w.inner);
    const Spans spans(w, w.output.take(plane));
    double result = combine.start();
    Point at{};
    for (at.depth = spans.depth.begin; at.depth < spans.depth.end; ++at.depth) {
      for (at.height = spans.height.begin; at.height < spans.height.end; ++at.height) {
#pragma unroll 1
        for (at.width = spans.width.begin; at.width < spans.width.end; ++at.width) {
          result = combine(result, widen(x[w.offset(w.input, plane, at, lane)]));
        }
      }
    }
    if (spans.volume() == 0) {
      result = combine.is_max ? -FLT_MAX : 0;
    } else if (!combine.is_max) {
      result /= w.divisor(spans);
    }
    y[i] = narrow<T>(result);
  }
}

// Global pooling with channels first, where a thread for each output would read scattered memory.
template <class T>
__global__ void pool_planes_kernel(RowTeams teams, int64_t area, MaxOrSum combine, const T* x,
                                   T* y) {
  for (const int64_t plane : teams.rows()) {
    double result = combine.start();
    for (const int64_t i : teams.items(plane)) result = combine(result, widen(x[plane * area + i]));
    result = teams.reduce(result, combine);
    if (teams.leads(plane))
      y[plane] = narrow<T>(combine.is_max ? result : result / static_cast<double>(area));
  }
}

// The steps at which the window covers this input position.
__device__ StridedRange steps_over(const AxisIndices& axis, int64_t position) {
  const int64_t padded = position + axis.head;
  if (padded < 0) return {0, 0, 1};
  const int64_t first =
      padded < axis.kernel ? 0 : axis.by_stride.divide(padded - axis.kernel).quotient + 1;
  return {first, min(axis.by_stride.divide(padded).quotient + 1, axis.steps), 1};
}

// Each input gathers from its windows, so nothing is added atomically. x is null for an average.
template <class T>
__global__ void pool_gradient_kernel(PoolIndices w, int64_t count, const T* x, const T* y,
                                     const T* dy, T* dx) {
  for (const int64_t i : grid_range(count)) {
    int64_t plane = i;
    const int64_t lane = take(plane, w.inner);
    const Point at = w.input.take(plane);
    const StridedRange heights = steps_over(w.height, at.height);
    const StridedRange widths = steps_over(w.width, at.width);
    float sum = 0;
    for (const int64_t depth : steps_over(w.depth, at.depth)) {
      for (const int64_t height : heights) {
#pragma unroll 1
        for (const int64_t width : widths) {
          const Point step{depth, height, width};
          const int64_t from = w.offset(w.output, plane, step, lane);
          const float slope = widen(dy[from]);
          if (x == nullptr) {
            sum += slope / w.divisor(Spans(w, step));
          } else if (widen(x[i]) == widen(y[from])) {
            sum += slope;
          }
        }
      }
    }
    dx[i] = narrow<T>(sum);
  }
}

}  // namespace

void PoolKernel::run(const RunContext& c) const {
  const PoolShape shape = settings_.over(c.input(0).shape());
  const int64_t count = c.output(0).count();
  visit_floats(c.output(0).dtype(), [&]<class T>(T) {
    if (is_gradient_) {
      // An average gets X and Y for their shapes alone, wherever they are.
      launch(c, pool_gradient_kernel<T>, blocks_for(c, count), PoolIndices(shape), count,
             is_max_ ? in<T>(c, 0) : nullptr, is_max_ ? in<T>(c, 1) : nullptr, in<T>(c, 2),
             out<T>(c, 0));
    } else if (shape.is_global() && shape.inner == 1) {
      const int64_t area = shape.window.product(&WindowAxis::size);
      const RowTeams teams(count, area);
      launch(c, pool_planes_kernel<T>, teams.blocks(c), teams, area, MaxOrSum{is_max_}, in<T>(c, 0),
             out<T>(c, 0));
    } else {
      launch(c, pool_kernel<T>, blocks_for(c, count), PoolIndices(shape), MaxOrSum{is_max_}, count,
             in<T>(c, 0), out<T>(c, 0));
    }
  });
}

void add_pooling(Registry& r) {
  for (const char* type : kPoolOperators) add_to_engine<PoolKernel>(r, kNative, type, {kFloats});
}

}  // namespace opdock::cuda
