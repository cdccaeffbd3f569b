// Sizes and positions are computed in float32, as Caffe2 does, so that they round alike.
#include "compute/parallel.hpp"
#include "compute/pixel_map.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

constexpr float kLargestSize = 0x1p31F;

class Resizing {
 public:
  static void declare(Definition& definition) {
    definition
        .input("scales", "Height and width, in place of the attributes.",
               kOptional | kReadByInference)
        .attribute("height_scale", 1.0, "The factor on the height.")
        .attribute("width_scale", 1.0, "The factor on the width.")
        .with(declare_order);
  }
  explicit Resizing(const Node& node)
      : order_(order_of(node)), scales_{node.real("height_scale"), node.real("width_scale")} {}

  // The shape of input `x` after resizing. The scales may follow it.
  Shape resized(const InferContext& c, int x) const {
    c.expect_rank(x, 4);
    ImageShape image = ImageShape::of(c.shape(x), order_);
    const float* scales = scales_.data();
    if (c.input_count() > x + 1) {
      c.expect_dtype(x + 1, DType::float32);
      c.expect_count(x + 1, 2, "for height and width");
      scales = c.input(x + 1).data<float>();
    }
    for (int i = 0; i < 2; ++i) {
      int64_t& size = image.extent[i];
      if (scales == nullptr) size = kUnknown;
      if (size == kUnknown) continue;
      require(scales[i] > 0, "a scale should be positive, but is ", scales[i]);
      const float scaled = static_cast<float>(size) * scales[i];
      require(scaled < kLargestSize, "the size ", size, " x ", scales[i], " exceeds 31 bits");
      size = static_cast<int64_t>(scaled);
    }
    return image.in(order_);
  }

 protected:
  PixelMap pixel_map(const RunContext& c, int x, const Tensor& y) const {
    const float* scales = c.input_count() > x + 1 ? c.in<float>(x + 1) : scales_.data();
    const Shape from = ImageShape::of(c.input(x).shape(), order_).extent;
    const Shape to = ImageShape::of(y.shape(), order_).extent;
    const auto sources = [&](int axis) {
      auto* table = c.scratch<int64_t>(to[axis]);
      for (int64_t at = 0; at < to[axis]; ++at) {
        table[at] =
            std::min(static_cast<int64_t>(static_cast<float>(at) / scales[axis]), from[axis] - 1);
      }
      return table;
    };
    return {.order = order_,
            .rows = sources(0),
            .columns = sources(1),
            .doubles_columns = scales[1] == 2 && to[1] == 2 * from[1]};
  }

 private:
  Order order_;
  std::array<float, 2> scales_;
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
