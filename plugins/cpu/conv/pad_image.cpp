#include "compute/pixel_map.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/padding.hpp"

namespace opdock::cpu {
namespace {

struct Padding : ImagePadding {
  using ImagePadding::ImagePadding;

  PixelMap pixel_map(const RunContext& c, const Tensor& plain) const {
    const std::array<PadAxis, 2> axes = axes_over(plain.shape());
    const auto sources = [&](const PadAxis& axis) {
      auto* table = c.scratch<int64_t>(axis.size);
      for (int64_t at = 0; at < axis.size; ++at) table[at] = axis.source(at, mode());
      return table;
    };
    static_assert(PixelMap::kNowhere == -1);
    return {.order = order(),
            .rows = sources(axes[0]),
            .columns = sources(axes[1]),
            .filler = filler(),
            .intact_begin = axes[1].before,
            .intact_end = axes[1].before + axes[1].kept};
  }
};

struct PadImage : Padding {
  using Padding::Padding;
  void run(const RunContext& c) const {
    copy_pixels(c, pixel_map(c, c.input(0)), c.input(0), c.output(0));
  }
};

struct PadImageGradient : Padding {
  using Padding::Padding;
  void run(const RunContext& c) const {
    sum_copies(c, pixel_map(c, c.output(0)), c.input(0), c.output(0));
  }
};

}  // namespace

void add_pad_image(Registry& r) {
  r.define("PadImage", "Adds a border around each image.")
      .input("X", "N x C x H x W, or channels last.")
      .output("Y", "The padded images.")
      .with(Padding::declare)
      .in_any_order()
      .infer([](const InferContext& c) { c.output(0, c.dtype(0), Padding(c).resized(c, true)); })
      .gradient([](const GradientContext& g) {
        g.emit("PadImageGradient", {g.output_gradient(0)}, g.input_gradients());
      });
  r.kernel<PadImage>("PadImage", {kFloat32});

  r.define("PadImageGradient", "The gradient of PadImage.")
      .input("dY", "The gradient of the result.")
      .output("dX", "The gradient of X.")
      .with(Padding::declare)
      .infer([](const InferContext& c) { c.output(0, c.dtype(0), Padding(c).resized(c, false)); });
  r.kernel<PadImageGradient>("PadImageGradient", {kFloat32});
}

}  // namespace opdock::cpu
