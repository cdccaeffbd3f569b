// Which elements Pad and PadImage copy.
#pragma once

#include "opdock/kernel.hpp"
#include "opdock/standard/lists.hpp"
#include "opdock/standard/window.hpp"

namespace opdock {

enum PadInput { kPadded, kPads, kFiller, kPaddedAxes };
enum class PadMode { constant, reflect, edge, wrap };

inline PadMode pad_mode(const Node& node) {
  return static_cast<PadMode>(node.choice("mode", {"constant", "reflect", "edge", "wrap"}));
}

// Negative pads crop first.
struct PadAxis {
  int64_t cropped = 0;  // from the start
  int64_t kept = 0;
  int64_t before = 0;
  int64_t size = 0;

  PadAxis() = default;
  PadAxis(int64_t old, int64_t head, int64_t tail)
      : cropped(-std::clamp<int64_t>(head, -old, 0)), before(std::max<int64_t>(head, 0)) {
    constexpr int64_t kLargest = int64_t{1} << 60;
    require(std::min(head, tail) > -kLargest && std::max(head, tail) < kLargest &&
                old + head + tail >= 0,
            "the pads ", head, " and ", tail, " do not fit an axis of ", old);
    size = old + head + tail;
    kept = std::max<int64_t>(old - cropped + std::min<int64_t>(tail, 0), 0);
  }

  // The input that a position copies, or -1 for the filler.
  constexpr int64_t source(int64_t position, PadMode mode) const {
    const int64_t at = position - before;
    if (at >= 0 && at < kept) return cropped + at;
    if (mode == PadMode::constant) return -1;
    if (mode == PadMode::edge || kept == 1) return cropped + std::clamp<int64_t>(at, 0, kept - 1);
    const int64_t period = mode == PadMode::wrap ? kept : 2 * kept - 2;
    const int64_t phase = (at % period + period) % period;
    return cropped + (phase < kept ? phase : period - phase);
  }
};

using PadAxes = std::array<PadAxis, kMaxRank>;

template <class Context>
Shape padded_axes(const Context& c) {
  const int rank = c.input(kPadded).rank();
  return c.has_input(kPaddedAxes) ? canonical_axes(integers_in(c.input(kPaddedAxes)), rank)
                                  : axis_range(0, rank);
}

inline PadAxis pad_axis(int64_t size, const Tensor& pads, const Shape& axes, int axis) {
  const int64_t i = std::ranges::find(axes, axis) - axes.begin();
  return i == axes.rank() ? PadAxis(size, 0, 0)
                          : PadAxis(size, pads.integer(i), pads.integer(axes.rank() + i));
}

inline PadAxes all_pad_axes(const RunContext& c) {
  const Shape shape = c.input(kPadded).shape();
  const Shape named = padded_axes(c);
  PadAxes axes;
  for (int axis = 0; axis < shape.rank(); ++axis)
    axes[axis] = pad_axis(shape[axis], c.input(kPads), named, axis);
  return axes;
}

// Of PadImage and its gradient.
class ImagePadding {
 public:
  static void declare(Definition& definition) {
    definition.with(WindowSettings::declare)
        .attribute("mode", "constant", "constant, edge, or reflect: a mirror on the last pixel.")
        .attribute("value", 0.0, "For the mode constant.");
  }
  explicit ImagePadding(const Node& node)
      : order_(order_of(node)),
        mode_(static_cast<PadMode>(node.choice("mode", {"constant", "reflect", "edge"}))),
        value_(node.real("value")) {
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
      require(mode_ != PadMode::reflect || widest == 0 || widest < plain, "a size of ", plain,
              " is too small to reflect ", widest, " pixels");
      require(mode_ != PadMode::edge || widest == 0 || plain > 0, "an empty image has no edge");
      size = adds ? dim_sum(plain, both) : plain;
    }
    return image.in(order_);
  }

  Order order() const { return order_; }
  PadMode mode() const { return mode_; }
  float filler() const { return value_; }
  // The height and the width of images without the padding.
  std::array<PadAxis, 2> axes_over(const Shape& plain) const {
    const Shape extent = ImageShape::of(plain, order_).extent;
    return {PadAxis(extent[0], axes_[0].head, axes_[0].tail),
            PadAxis(extent[1], axes_[1].head, axes_[1].tail)};
  }

 private:
  Order order_;
  PadMode mode_;
  float value_;
  std::array<WindowAxis, 2> axes_;
};

}  // namespace opdock
