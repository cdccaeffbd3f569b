// The settings and sizes of Conv and ConvGradient, as every back end must read them.
#pragma once

#include "opdock/standard/window.hpp"

namespace opdock {

struct ConvShape {
  Order order = Order::nchw;
  int64_t batch = 0;
  int64_t groups = 1;
  int64_t channels = 0;  // of the input, in one group
  int64_t filters = 0;   // in one group
  Window window;

  int64_t taps() const { return window.product(&WindowAxis::kernel); }
  int64_t depth() const { return channels * taps(); }
  int64_t pixels() const { return window.product(&WindowAxis::steps); }
  int64_t input_size() const { return groups * channels * window.product(&WindowAxis::size); }
  int64_t output_size() const { return groups * filters * pixels(); }
};

class ConvSettings {
 public:
  static void declare(Definition& definition) {
    definition.with(WindowSettings::declare)
        .attribute("group", 1, "Channels and filters are split into this many groups.");
  }
  // `rank` is that of the input.
  ConvSettings(const Node& node, int rank)
      : window_(node, rank - 2), groups_(node.integer("group")) {
    require(groups_ >= 1, "group should be at least 1, but is ", groups_);
  }

  ConvShape shape_for(const Shape& x, const Shape& w) const {
    require(w.rank() == x.rank(), "the filters ", w, " should have the rank of the input ", x);
    const ImageShape image = ImageShape::of(x, window_.order());
    const ImageShape filters = ImageShape::of(w, window_.order());
    require(agree(image.channels, dim_product(filters.channels, groups_)), "the input ", x, " has ",
            image.channels, " channels, but the filters ", w, " in ", groups_, " group(s) take ",
            dim_product(filters.channels, groups_));
    require(filters.batch == kUnknown || filters.batch % groups_ == 0, filters.batch,
            " filters cannot be split into ", groups_, " groups");
    return {window_.order(),
            image.batch,
            groups_,
            filters.channels,
            filters.batch == kUnknown ? kUnknown : filters.batch / groups_,
            window_.over(image.extent, filters.extent)};
  }

 private:
  WindowSettings window_;
  int64_t groups_;
};

// The outputs of ConvGradient are dW, then db unless the convolution has no bias, then dX.
struct ConvGradientOutputs {
  bool has_bias;

  // With the inputs.
  static void declare(Definition& definition) {
    definition.input("X", "As for the forward operator.")
        .input("W", "As for the forward operator.")
        .input("dY", "The gradient of the result.")
        .output("dW", "The gradient of W.")
        .output("db", "Left out with no_bias.", kOptional)
        .output("dX", "The gradient of X.", kOptional)
        .attribute("no_bias", 0, "The convolution has no bias.");
  }
  explicit ConvGradientOutputs(const Node& node) : has_bias(!node.flag("no_bias")) {}
  int dx() const { return has_bias ? 2 : 1; }
};

}  // namespace opdock
