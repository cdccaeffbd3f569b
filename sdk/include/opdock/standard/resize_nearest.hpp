// Which pixels ResizeNearest copies. Sizes and positions are computed in float32, as Caffe2 does,
// so that they round alike.
#pragma once

#include "opdock/kernel.hpp"
#include "opdock/standard/window.hpp"

namespace opdock {

struct NearestAxis {
  int64_t from;
  int64_t to;
  float scale;

  constexpr int64_t source(int64_t position) const {
    return std::min(static_cast<int64_t>(static_cast<float>(position) / scale), from - 1);
  }
};

class NearestSettings {
 public:
  static void declare(Definition& definition) {
    definition
        .input("scales", "Height and width, in place of the attributes.",
               kOptional | kReadByInference)
        .attribute("height_scale", 1.0, "The factor on the height.")
        .attribute("width_scale", 1.0, "The factor on the width.")
        .with(declare_order);
  }
  explicit NearestSettings(const Node& node)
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
      require(scaled < 0x1p31F, "the size ", size, " x ", scales[i], " exceeds 31 bits");
      size = static_cast<int64_t>(scaled);
    }
    return image.in(order_);
  }

  Order order() const { return order_; }
  // The height and the width, from input `x` to `y`.
  std::array<NearestAxis, 2> axes_between(const RunContext& c, int x, const Tensor& y) const {
    const float* scales = c.input_count() > x + 1 ? c.in<float>(x + 1) : scales_.data();
    const Shape from = ImageShape::of(c.input(x).shape(), order_).extent;
    const Shape to = ImageShape::of(y.shape(), order_).extent;
    return {{{from[0], to[0], scales[0]}, {from[1], to[1], scales[1]}}};
  }

 private:
  Order order_;
  std::array<float, 2> scales_;
};

}  // namespace opdock
