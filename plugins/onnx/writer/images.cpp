// Convolution, pooling, normalization by channel, resizing and detection.
#include "opdock/standard/window.hpp"
#include "translation.hpp"

namespace opdock::onnx_writer {
namespace {

constexpr const char* kWindow =
    "auto_pad ceil_mode count_include_pad dilations group kernel_shape output_padding output_shape "
    "pads storage_order strides";

// From this opset on, a pool that rounds up has no window that starts in the padding at the end.
constexpr int64_t kDropsEmptyWindows = 22;

void translate_general_pool(Translation& t) {
  if (t.flag("ceil_mode")) t.need_opset(kDropsEmptyWindows);
  t.out(t.emit(t.type().substr(0, t.type().find('@')), t.inputs(), t.output_count(),
               t.pass(kWindow)));
}

// ONNX has its channels first.
Name move_channels(Translation& t, const Name& x, bool to_front) {
  const int rank = t.rank(0);
  Integers axes{0};
  if (to_front) axes.push_back(rank - 1);
  for (int axis = 1; axis < rank - 1; ++axis) axes.push_back(to_front ? axis : axis + 1);
  if (!to_front) axes.push_back(1);
  return t.transpose(x, axes);
}

// For the first versions, which take their images in either order.
template <class Compute>
Translate in_any_order(Compute compute) {
  return [=](Translation& t) {
    if (order_of(t) == Order::nchw) return t.out(compute(t, t.in(0)));
    t.out(move_channels(t, compute(t, move_channels(t, t.in(0), true)), false));
  };
}

Integers spelt(const Translation& t, const WindowSpelling& spelling, int count, int64_t fallback) {
  const Shape values = spelling.read(t, count, fallback);
  return {values.begin(), values.end()};
}

Integers pads_of(const Translation& t) {
  return spelt(t, {"pad", "pads", {"pad_t", "pad_l", "pad_b", "pad_r"}}, 2 * (t.rank(0) - 2), 0);
}

Attributes window_of(const Translation& t, bool is_pool) {
  const int rank = t.rank(0) - 2;
  const Integers kernel = spelt(t, {"kernel", "kernels", {"kernel_h", "kernel_w"}}, rank, 0);
  const Integers strides = spelt(t, {"stride", "strides", {"stride_h", "stride_w"}}, rank, 1);
  Attributes attributes{
      {"strides", strides},
      {"dilations", spelt(t, {"dilation", "dilations", {"dilation_h", "dilation_w"}}, rank, 1)}};
  if (kernel.front() > 0) attributes.emplace_back("kernel_shape", kernel);
  const int64_t legacy = t.integer("legacy_pad");
  if (legacy == 2) {
    for (int axis = 0; axis < rank; ++axis)
      require(
          (kernel[axis] > 0 ? kernel[axis]
                            : t.value(1)->dim(order_of(t) == Order::nchw ? axis + 2 : axis + 1)) >=
              strides[axis],
          "its legacy padding can be negative");
    attributes.emplace_back("auto_pad", std::string("SAME_UPPER"));
  } else {
    attributes.emplace_back("pads", pads_of(t));
  }
  if (legacy == 3 && std::ranges::max(strides) > 1) {
    require(is_pool, "only a pool can round its size up");
    attributes.emplace_back("ceil_mode", 1);
  }
  return attributes;
}

Name convolve(Translation& t, const Name& x) {
  Attributes attributes = t.pass("group", window_of(t, false));
  if (t.type() == "ConvTranspose") {
    require(t.integer("legacy_pad") == 0, "its legacy padding has no counterpart");
    attributes.emplace_back("output_padding",
                            spelt(t, {"adj", "adjs", {"adj_h", "adj_w"}}, t.rank(0) - 2, 0));
  }
  const Name filters = order_of(t) == Order::nchw ? t.in(1) : move_channels(t, t.in(1), true);
  return t.op(t.type(), {x, filters, t.in(2)}, std::move(attributes));
}

Name pool(Translation& t, const Name& x) {
  if (t.flag("global_pooling")) return t.op(concat("Global", t.type()), {x});
  if (t.integer("legacy_pad") == 3) t.need_opset(kDropsEmptyWindows);
  return t.op(t.type(), {x}, t.pass("count_include_pad", window_of(t, true)));
}

Name shuffle_channels(Translation& t, const Name& x) {
  const Name groups = t.list({t.integer("group")});
  const Name apart = t.reshape(
      x, {t.sizes(x, 0, 1), groups, t.op("Div", {t.sizes(x, 1, 2), groups}), t.sizes(x, 2)});
  Integers axes{0, 2, 1};
  while (std::ssize(axes) <= t.rank(0)) axes.push_back(std::ssize(axes));
  return t.reshape(t.transpose(apart, axes), {t.sizes(x, 0)});
}

Name leak_by_channel(Translation& t, const Name& x) {
  Integers shape(static_cast<size_t>(t.rank(0) - 1), 1);
  shape.front() = -1;
  return t.op("PRelu", {x, t.op("Reshape", {t.in(1), t.list(shape)})});
}

Name pad_image(Translation& t, const Name& x) {
  Integers axes;
  for (int axis = 2; axis < t.rank(0); ++axis) axes.push_back(axis);
  return t.op("Pad", {x, t.list(pads_of(t)), t.like(t.real("value"), x), t.list(axes)},
              t.pass("mode"));
}

Name resize_nearest(Translation& t, const Name& x) {
  const float scales[] = {t.real("height_scale"), t.real("width_scale")};
  return t.op("Resize",
              {x, "", t.in(1).empty() ? t.constant(DType::float32, {2}, scales) : t.in(1)},
              {{"axes", Integers{2, 3}},
               {"coordinate_transformation_mode", std::string("asymmetric")},
               {"nearest_mode", std::string("floor")}});
}

void translate_roi_align(Translation& t) {
  const std::string mode = t.flag("aligned") ? "half_pixel" : "output_half_pixel";
  t.out(t.op("RoiAlign", {t.in(0), t.in(1), t.integers_at(2)},
             t.pass("mode output_height output_width sampling_ratio spatial_scale",
                    {{"coordinate_transformation_mode", mode}})));
}

}  // namespace

void add_images(Operators& table) {
  for (const char* name : {"Conv", "ConvTranspose"}) table.add(name, in_any_order(convolve));
  for (const char* name : {"MaxPool", "AveragePool"}) table.add(name, in_any_order(pool));
  table.add("SpatialBN", in_any_order([](Translation& t, const Name& x) {
              return t.op("BatchNormalization", {x, t.in(1), t.in(2), t.in(3), t.in(4)},
                          t.pass("epsilon"));
            }),
            [](const Node& node) { return node.flag("is_test"); });
  table.add("InstanceNorm", in_any_order([](Translation& t, const Name& x) {
              return t.op("InstanceNormalization", {x, t.in(1), t.in(2)}, t.pass("epsilon"));
            }));
  table.add("LRN", in_any_order([](Translation& t, const Name& x) {
              return t.op("LRN", {x}, t.pass("size alpha beta bias"));
            }));
  table.add("ChannelShuffle", in_any_order(shuffle_channels));
  table.add("PRelu", in_any_order(leak_by_channel));
  table.add("PadImage", in_any_order(pad_image));
  table.add("ResizeNearest", in_any_order(resize_nearest));
  table.add("NCHW2NHWC", [](Translation& t) { t.out(move_channels(t, t.in(0), false)); });
  table.add("NHWC2NCHW", [](Translation& t) { t.out(move_channels(t, t.in(0), true)); });

  for (const char* name : {"Conv", "ConvTranspose", "ConvInteger"})
    table.same(concat(name, "@2"), name, kWindow);
  table.add("MaxPool@2", translate_general_pool);
  table.add("AveragePool@2", translate_general_pool,
            [](const Node& node) { return !node.flag("sum"); });
  table.same("Col2Im@2", "Col2Im", "dilations pads strides");
  table.same("DeformConv@2", "DeformConv", "dilations group offset_group pads strides");
  for (const char* name : {"GlobalMaxPool", "GlobalAveragePool"})
    table.same(concat(name, "@2"), name);
  table.same("BatchNorm@2", "BatchNormalization", "epsilon momentum training_mode");
  table.same("InstanceNorm@2", "InstanceNormalization", "epsilon");
  table.same("LRN@2", "LRN", "size alpha beta bias");
  table.same("Resize@2", "Resize",
             "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
             "extrapolation_value keep_aspect_ratio_policy mode nearest_mode");
  table.add(
      "GridSample@2",
      [](Translation& t) {
        t.out(t.op("GridSample", t.inputs(), t.pass("align_corners mode padding_mode")));
      },
      [](const Node& node) { return !node.flag("in_pixels"); });
  table.same("AffineGrid@2", "AffineGrid", "align_corners");
  table.add("RoIAlign@2", translate_roi_align);
  table.same("MaxRoIPool@2", "MaxRoiPool", "pooled_shape spatial_scale");
  table.same("NonMaxSuppression@2", "NonMaxSuppression", "center_point_box");
}

}  // namespace opdock::onnx_writer
