// The geometry of convolution and pooling, as every back end must compute it.
#pragma once

#include <array>

#include "opdock/definition.hpp"

namespace opdock {

enum class Order { nchw, nhwc };

inline void declare_order(Definition& definition) {
  definition.attribute("order", "NCHW", "NCHW, or NHWC for channels last.");
}

inline Order order_of(const Node& node) {
  const std::string_view order = node.text("order");
  if (order == "NCHW" || order == "nchw") return Order::nchw;
  require(order == "NHWC" || order == "nhwc", "the order '", order, "' is neither NCHW nor NHWC");
  return Order::nhwc;
}

// A batch of images or of filters, whatever its order.
struct ImageShape {
  int64_t batch;
  int64_t channels;
  Shape extent;

  static ImageShape of(const Shape& shape, Order order) {
    require(shape.rank() >= 2, "the shape ", shape, " lacks a batch or a channel axis");
    const int last = shape.rank() - 1;
    if (order == Order::nchw) return {shape[0], shape[1], shape.slice(2)};
    return {shape[0], shape[last], shape.slice(1, last)};
  }

  Shape in(Order order) const {
    if (order == Order::nchw) return Shape{batch, channels}.append(extent);
    return Shape{batch}.append(extent).append(channels);
  }
};

// How a window slides along one axis.
struct WindowAxis {
  int64_t size = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t head = 0;  // padding; negative if the first window starts inside the input
  int64_t tail = 0;
  int64_t steps = 1;  // the output's size

  int64_t span() const { return dilation * (kernel - 1) + 1; }
  // For kernels that work on a padded copy: where the input and the first window start in it.
  int64_t input_start() const { return std::max<int64_t>(head, 0); }
  int64_t window_start() const { return std::max<int64_t>(-head, 0); }
  int64_t padded_size() const { return input_start() + size + tail; }
};

inline constexpr int kMaxWindowRank = 3;

// Always depth, height and width: a window of lower rank starts with axes of size 1.
struct Window {
  std::array<WindowAxis, kMaxWindowRank> axes;
  int rank = 0;

  int64_t product(int64_t WindowAxis::*field) const {
    return dim_product(dim_product(axes[0].*field, axes[1].*field), axes[2].*field);
  }
  Shape output_extent() const {
    return Shape{axes[0].steps, axes[1].steps, axes[2].steps}.slice(kMaxWindowRank - rank);
  }
};

// A setting with a value for each axis or side, which Caffe2 lets a net spell in three ways.
struct WindowSpelling {
  const char* all;
  const char* list;
  std::array<const char*, 4> parts;  // height and width, or the four sides

  // The list wins over the single value, and that over the parts, which count only together.
  Shape read(const Node& node, int count, int64_t fallback) const {
    const std::span names(parts.data(), parts[2] == nullptr ? 2 : 4);
    const bool has_all_parts =
        std::ranges::all_of(names, [&](const char* name) { return node.has(name); });
    Shape values = Shape::filled(count, node.has(all) ? node.integer(all) : fallback);
    if (!node.integers(list).empty()) {
      values = Shape(node.integers(list));
    } else if (has_all_parts && !node.has(all)) {
      values = {};
      for (const char* name : names) values.append(node.integer(name));
    }
    require(values.rank() == count, "'", list, "' should have ", count, " values, but has ",
            values.rank());
    return values;
  }
};

// The geometry attributes.
class WindowSettings {
 public:
  static void declare(Definition& definition) {
    const auto declare_for_axes = [&](const WindowSpelling& name, const char* doc) {
      definition.optional(name.all, AttributeType::integer, doc)
          .optional(name.list, AttributeType::integers, "The same, for each axis.")
          .optional(name.parts[0], AttributeType::integer, "The same, for the height.")
          .optional(name.parts[1], AttributeType::integer, "The same, for the width.");
    };
    declare_for_axes(kKernel, "The window's size.");
    declare_for_axes(kStride, "The window's step; 1 by default.");
    declare_for_axes(kDilation, "The distance between its elements; 1 by default.");
    definition.optional("pad", AttributeType::integer, "Padding on every side; 0 by default.")
        .optional("pads", AttributeType::integers, "Padding before each axis, then after each.");
    for (const char* side : kPad.parts) {
      definition.optional(side, AttributeType::integer, "One side; give all four.");
    }
    definition
        .attribute("legacy_pad", 0,
                   "1: none. 2: ceil(size / stride) outputs. 3: round up as Caffe.")
        .with(declare_order);
  }

  // `rank` is the number of spatial axes.
  WindowSettings(const Node& node, int rank)
      : order_(order_of(node)),
        legacy_pad_(node.integer("legacy_pad")),
        is_global_(node.has("global_pooling") && node.flag("global_pooling")) {
    require(rank >= 1 && rank <= kMaxWindowRank, "the input should have 1 to ", kMaxWindowRank,
            " spatial axes beside batch and channels, but its rank is ", rank + 2);
    require(legacy_pad_ >= 0 && legacy_pad_ <= kCaffe, "legacy_pad ", legacy_pad_, " is unknown");
    kernel_ = read(node, kKernel, rank, 0);
    stride_ = read(node, kStride, rank, 1);
    dilation_ = read(node, kDilation, rank, 1);
    pads_ = read(node, kPad, 2 * rank, 0);
    const bool is_padded = std::ranges::max(pads_) > 0;
    require(!is_padded || (legacy_pad_ != kValid && legacy_pad_ != kSame), "legacy_pad ",
            legacy_pad_, " chooses the padding, so it takes none beside it");
    require(!is_global_ || (!is_padded && stride_.count() == 1 && dilation_.count() == 1),
            "global_pooling takes no padding, stride or dilation");
  }

  Order order() const { return order_; }

  // `filter` is a convolution's filter extent. It stands in for a kernel size that is not given.
  Window over(const Shape& extent, const Shape& filter = {}) const {
    Window window;
    window.rank = extent.rank();
    for (int i = 0; i < window.rank; ++i) {
      WindowAxis& axis = *(window.axes.end() - window.rank + i);
      axis = {extent[i], kernel_[i], stride_[i], dilation_[i], pads_[i], pads_[window.rank + i]};
      if (is_global_) {
        require(extent[i] != 0, "cannot pool over the empty extent ", extent);
        axis = {extent[i], extent[i]};
        continue;
      }
      if (filter.rank() > 0) {
        require(axis.kernel == 0 || agree(axis.kernel, filter[i]), "the filter's extent ", filter,
                " is not the kernel size ", kernel_);
        if (axis.kernel == 0) axis.kernel = filter[i];
      }
      require(axis.kernel != 0, "the kernel size is missing");
      count_steps(axis);
    }
    return window;
  }

 private:
  static constexpr WindowSpelling kKernel{"kernel", "kernels", {"kernel_h", "kernel_w"}};
  static constexpr WindowSpelling kStride{"stride", "strides", {"stride_h", "stride_w"}};
  static constexpr WindowSpelling kDilation{"dilation", "dilations", {"dilation_h", "dilation_w"}};
  static constexpr WindowSpelling kPad{"pad", "pads", {"pad_t", "pad_l", "pad_b", "pad_r"}};
  static constexpr int64_t kValid = 1;
  static constexpr int64_t kSame = 2;
  static constexpr int64_t kCaffe = 3;
  static constexpr int64_t kLargest = int64_t{1} << 30;  // keeps all the arithmetic in 64 bits

  static Shape read(const Node& node, const WindowSpelling& name, int count, int64_t least) {
    const Shape values = name.read(node, count, least);
    for (const int64_t value : values) {
      require(value >= least && value <= kLargest, "'", name.list, "' should be from ", least,
              " to ", kLargest, ", but is ", value);
    }
    return values;
  }

  void count_steps(WindowAxis& axis) const {
    axis.steps = kUnknown;
    if (axis.size == kUnknown || axis.kernel == kUnknown) return;
    require(axis.kernel <= kLargest, "the kernel size ", axis.kernel, " is too large");
    if (legacy_pad_ == kCaffe) axis.tail = axis.head;
    if (legacy_pad_ == kSame) {
      // Windows that reach less far than the input are centred in it.
      const int64_t reach = (ceil_div(axis.size, axis.stride) - 1) * axis.stride + axis.span();
      const int64_t needed = reach - axis.size;
      axis.head = axis.size > 0 ? needed / 2 : 0;
      axis.tail = std::max<int64_t>(needed - axis.head, 0);
    }
    // These two modes keep a single window that overhangs the input by less than a stride.
    const int64_t overhang = axis.span() - (axis.size + axis.head + axis.tail);
    if ((legacy_pad_ == kValid || legacy_pad_ == kCaffe) && axis.size > 0 && overhang > 0 &&
        overhang < axis.stride) {
      axis.tail += overhang;
    }
    const int64_t room = axis.size + axis.head + axis.tail - axis.span();
    require(room >= 0, "a window that spans ", axis.span(), " does not fit into ", axis.size,
            " with padding ", axis.head, " and ", axis.tail);
    axis.steps = room / axis.stride + 1;
    // Caffe rounds up, unless the last window would then start in the padding.
    if (legacy_pad_ == kCaffe && room % axis.stride != 0 &&
        (axis.head == 0 || axis.steps * axis.stride < axis.size + axis.head)) {
      ++axis.steps;
      axis.tail += axis.stride;
    }
  }

  Order order_;
  int64_t legacy_pad_;
  bool is_global_;
  Shape kernel_;
  Shape stride_;
  Shape dilation_;
  Shape pads_;
};

}  // namespace opdock
