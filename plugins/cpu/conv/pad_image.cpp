#include "compute/pixel_map.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

class Padding {
 public:
  static void declare(Definition& definition) {
    definition.with(WindowSettings::declare)
        .attribute("mode", "constant", "constant, edge, or reflect: a mirror on the last pixel.")
        .attribute("value", 0.0, "For the mode constant.");
  }
  explicit Padding(const Node& node)
      : order_(order_of(node)), mode_(mode_of(node)), value_(node.real("value")) {
    // No window slides here; of its settings only the padding counts.
    const Shape open = Shape::filled(2, kUnknown);
    const Window window = WindowSettings(node, 2).over(open, open);
    axes_ = {window.axes[1], window.axes[2]};
    require(node.integer("legacy_pad") == 0 && window.product(&WindowAxis::stride) == 1 &&
                window.product(&WindowAxis::dilation) == 1,
            "it takes no legacy_pad, stride or dilation");
  }

  // The shape of input 0 with the padding added, or taken away.
  Shape resized(const InferContext& c, bool adds) const {
    c.expect_rank(0, 4);
    ImageShape image = ImageShape::of(c.shape(0), order_);
    for (int i = 0; i < 2; ++i) {
      int64_t& size = image.extent[i];
      if (size == kUnknown) continue;
      const int64_t both = axes_[i].head + axes_[i].tail;
      const int64_t plain = adds ? size : size - both;
      require(plain >= 0, "the size ", size, " is less than its padding of ", both);
      const int64_t widest = std::max(axes_[i].head, axes_[i].tail);
      require(mode_ != Mode::reflect || widest == 0 || widest < plain, "a size of ", plain,
              " is too small to reflect ", widest, " pixels");
      require(mode_ != Mode::edge || widest == 0 || plain > 0, "an empty image has no edge");
      size = adds ? dim_sum(plain, both) : plain;
    }
    return image.in(order_);
  }

 protected:
  PixelMap pixel_map(const RunContext& c, const Tensor& plain) const {
    const Shape extent = ImageShape::of(plain.shape(), order_).extent;
    return {.order = order_,
            .rows = sources(c, axes_[0], extent[0]),
            .columns = sources(c, axes_[1], extent[1]),
            .filler = value_,
            .intact_begin = axes_[1].head,
            .intact_end = axes_[1].head + extent[1]};
  }

 private:
  enum class Mode { constant, reflect, edge };

  static Mode mode_of(const Node& node) {
    const std::string_view mode = node.text("mode");
    if (mode == "constant") return Mode::constant;
    if (mode == "reflect") return Mode::reflect;
    require(mode == "edge", "the mode '", mode, "' is none of constant, reflect and edge");
    return Mode::edge;
  }

  const int64_t* sources(const RunContext& c, const WindowAxis& axis, int64_t size) const {
    auto* table = c.scratch<int64_t>(axis.head + size + axis.tail);
    for (int64_t at = -axis.head; at < size + axis.tail; ++at) {
      const int64_t nearest = std::max<int64_t>(std::min(at, size - 1), 0);
      int64_t source = mode_ == Mode::reflect ? 2 * nearest - at : nearest;
      if (mode_ == Mode::constant && (at < 0 || at >= size)) source = PixelMap::kNowhere;
      table[at + axis.head] = source;
    }
    return table;
  }

  Order order_;
  Mode mode_;
  float value_;
  std::array<WindowAxis, 2> axes_;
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
