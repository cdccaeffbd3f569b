// Resize, one axis after the other. What lies between the passes is float32.
#include "opdock/standard/resize.hpp"

#include "compute/float_list.hpp"
#include "opdock/cuda/divider.hpp"
#include "opdock/cuda/ranges.hpp"
#include "opdock/cuda/registry.hpp"

namespace opdock::cuda {
namespace {

struct Taps {
  int64_t width;
  int64_t* inputs;
  double* weights;
};

__global__ void resize_taps_kernel(ResizeFilter filter, ResizeAxis axis, Taps taps) {
  for (const int64_t at : grid_range(axis.to))
    filter.write_taps(axis, at, taps.inputs + at * taps.width, taps.weights + at * taps.width);
}

__global__ void resample_kernel(Taps taps, int64_t from, Divider to, Divider inner, float outside,
                                int64_t count, FloatList x, FloatList y) {
  for (const int64_t at : grid_range(count)) {
    const auto [line, lane] = inner.divide(at);
    const auto [outer, position] = to.divide(line);
    const int64_t first = position * taps.width;
    const bool is_inside = taps.inputs[first] >= 0;
    float sum = is_inside ? 0 : outside;
    for (int64_t tap = first; is_inside && tap < first + taps.width; ++tap)
      sum += static_cast<float>(taps.weights[tap]) *
             x[(outer * from + taps.inputs[tap]) * inner.divisor() + lane];
    y.set(at, sum);
  }
}

struct Resize : ResizeSettings {
  using ResizeSettings::ResizeSettings;

  void run(const RunContext& c) const {
    FloatList x = FloatList::input(c, kResized);
    for_each_pass(c, [&](const ResizeAxis& axis, int64_t outer, int64_t inner, bool is_last) {
      const int64_t width = filter.width(axis);
      const Taps taps{width, scratch<int64_t>(c, dim_product(axis.to, width)),
                      scratch<double>(c, axis.to * width)};
      launch(c, resize_taps_kernel, blocks_for(c, axis.to), filter, axis, taps);
      const int64_t count = Shape{outer, axis.to, inner}.count();
      const FloatList y = is_last ? FloatList::output(c, 0) : FloatList{scratch<float>(c, count)};
      launch(c, resample_kernel, blocks_for(c, count), taps, axis.from, Divider(axis.to),
             Divider(inner), filter.outside, count, x, y);
      x = y;
    });
    copy_bytes(c, address_of(c.output(0)), x.data, c.output(0).byte_size());
  }
};

}  // namespace

void add_resize(Registry& r) {
  add_kernel<Resize>(r, "Resize@2", {kFloats, kFloat32, kFloat32, kInt64})
      .cpu_input(kRegion)
      .capturable();
}

}  // namespace opdock::cuda
