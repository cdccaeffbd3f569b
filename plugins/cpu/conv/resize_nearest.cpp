#include "opdock/standard/resize_nearest.hpp"
#include "compute/parallel.hpp"
#include "compute/pixel_map.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

struct Resizing : NearestSettings {
  using NearestSettings::NearestSettings;

  PixelMap pixel_map(const RunContext& c, int x, const Tensor& y) const {
    const std::array<NearestAxis, 2> axes = axes_between(c, x, y);
    const auto sources = [&](const NearestAxis& axis) {
      auto* table = c.scratch<int64_t>(axis.to);
      for (int64_t at = 0; at < axis.to; ++at) table[at] = axis.source(at);
      return table;
    };
    return {.order = order(),
            .rows = sources(axes[0]),
            .columns = sources(axes[1]),
            .doubles_columns = axes[1].scale == 2 && axes[1].to == 2 * axes[1].from};
  }
};

struct ResizeNearest : Resizing {
  using Resizing::Resizing;
  void run(const RunContext& c) const {
    copy_pixels(c, pixel_map(c, 0, c.output(0)), c.input(0), c.output(0));
  }
};

// dY, X, scales
struct ResizeNearestGradient : Resizing {
  using Resizing::Resizing;
  void run(const RunContext& c) const {
    if (c.input(0).count() == 0) return zero(c, c.output(0));
    sum_copies(c, pixel_map(c, 1, c.input(0)), c.input(0), c.output(0));
  }
};

}  // namespace

void add_resize_nearest(Registry& r) {
  r.define("ResizeNearest", "Resizes to floor(size * scale). Pixel i is pixel floor(i / scale).")
      .input("X", "N x C x H x W, or channels last.")
      .output("Y", "The resized images.")
      .with(Resizing::declare)
      .in_any_order()
      .infer([](const InferContext& c) { c.output(0, c.dtype(0), Resizing(c).resized(c, 0)); })
      .gradient([](const GradientContext& g) {
        Names inputs = g.inputs();
        inputs.insert(inputs.begin(), g.output_gradient(0));
        g.emit("ResizeNearestGradient", inputs, {g.input_gradient(0)});
      });
  r.kernel<ResizeNearest>("ResizeNearest", {kFloat32});

  r.define("ResizeNearestGradient", "The gradient of ResizeNearest.")
      .input("dY", "The gradient of the result.")
      .input("X", "As for the forward operator.", kShapeOnly)
      .output("dX", "The gradient of X.")
      .with(Resizing::declare)
      .infer([](const InferContext& c) {
        c.expect_shape(0, Resizing(c).resized(c, 1));
        c.output_like(0, 1);
      });
  r.kernel<ResizeNearestGradient>("ResizeNearestGradient", {kFloat32});
}

}  // namespace opdock::cpu
