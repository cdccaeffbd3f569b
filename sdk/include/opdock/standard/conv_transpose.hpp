// The settings and sizes of ConvTranspose and its gradient, as every back end must read them.
#pragma once

#include "opdock/standard/convolution.hpp"

namespace opdock {

class TransposeSettings {
 public:
  static void declare(Definition& definition) {
    definition.with(ConvSettings::declare)
        .optional("adj", AttributeType::integer, "More outputs at the end of each axis.")
        .optional("adjs", AttributeType::integers, "The same, for each axis.")
        .optional("adj_h", AttributeType::integer, "The same, for the height.")
        .optional("adj_w", AttributeType::integer, "The same, for the width.");
  }
  explicit TransposeSettings(const Node& node)
      : window_(node, 2),
        groups_(node.integer("group")),
        adjustments_(WindowSpelling{"adj", "adjs", {"adj_h", "adj_w"}}.read(node, 2, 0)) {
    require(groups_ >= 1, "group should be at least 1, but is ", groups_);
    require(node.integer("legacy_pad") != 3, "legacy_pad 3 is for pooling");
  }

  // The convolution that leads from the output back to x.
  ConvShape shape_for(const Shape& x, const Shape& w) const {
    require(x.rank() == 4 && w.rank() == 4, "the input ", x, " and the filters ", w,
            " should have rank 4");
    const ImageShape image = ImageShape::of(x, window_.order());
    const ImageShape filters = ImageShape::of(w, window_.order());
    require(agree(image.channels, filters.batch), "the input ", x, " has ", image.channels,
            " channels, but the filters ", w, " take ", filters.batch);
    require(filters.batch == kUnknown || filters.batch % groups_ == 0, filters.batch,
            " channels cannot be split into ", groups_, " groups");
    require(filters.batch != 0, "the filters ", w, " take no channels");
    Window window = window_.over(Shape::filled(2, kUnknown), filters.extent);
    for (int i = 0; i < 2; ++i) spread(window.axes[i + 1], image.extent[i], adjustments_[i]);
    return {window_.order(),
            image.batch,
            groups_,
            filters.channels,
            filters.batch == kUnknown ? kUnknown : filters.batch / groups_,
            window};
  }

  static ImageShape infer_output(const InferContext& c) {
    const ConvShape shape = TransposeSettings(c).shape_for(c.shape(0), c.shape(1));
    return {shape.batch,
            dim_product(shape.groups, shape.channels),
            {shape.window.axes[1].size, shape.window.axes[2].size}};
  }

 private:
  // Packed filters grow with the stride.
  static constexpr int64_t kLargestStride = 1024;

  void spread(WindowAxis& axis, int64_t steps, int64_t adjustment) const {
    require(axis.dilation == 1, "a dilation is not supported");
    require(axis.stride <= kLargestStride, "the stride ", axis.stride, " exceeds the limit of ",
            kLargestStride);
    require(adjustment >= 0 && adjustment <= axis.stride, "adj should be from 0 to the stride ",
            axis.stride, ", but is ", adjustment);
    require(steps != 0, "the input's images are empty");
    axis.steps = steps;
    if (steps == kUnknown || axis.kernel == kUnknown) return;
    const int64_t whole =
        dim_sum(dim_product(steps - 1, axis.stride), dim_sum(axis.kernel, adjustment));
    axis.size = whole - axis.head - axis.tail;
    require(axis.size > 0, "the padding ", axis.head, " and ", axis.tail, " leaves nothing of ",
            whole, " outputs");
  }

  WindowSettings window_;
  int64_t groups_;
  Shape adjustments_;
};

}  // namespace opdock
