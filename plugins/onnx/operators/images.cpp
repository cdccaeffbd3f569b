// Convolution, pooling, resizing, detection and image files.
#include "lowering.hpp"

namespace opdock::onnx {
namespace {

constexpr const char* kWindow =
    "auto_pad ceil_mode count_include_pad dilations group kernel_shape output_padding output_shape "
    "pads storage_order strides";

// (sum of |x|^p)^(1 / p)
template <class Sum>
void pool_by_norm(Lowering& l, const Sum& sum) {
  const Blob x = l.widened(l.in(0));
  const auto p = static_cast<double>(l.integer("p", 2));
  l.out(l.cast_like(
      l.op("Pow@2", {sum(l.op("Pow@2", {l.op("Abs", {x}), l.like(p, x)})), l.like(1 / p, x)}),
      l.in(0)));
}

void lower_lp_pool(Lowering& l) {
  pool_by_norm(l, [&](const Blob& x) {
    return l.op("AveragePool@2", {x}, l.pass(kWindow, {{"sum", 1}}));
  });
}

void lower_global_lp_pool(Lowering& l) {
  pool_by_norm(l, [&](const Blob& x) {
    return l.op("ReduceSum@2",
                {x, l.op("Range@2", {l.whole(2), l.op("Size", {l.op("Shape", {x})}), l.whole(1)})},
                {{"noop_with_empty_axes", 1}});
  });
}

// The indices count in the tensor that was pooled, which the output may then exceed at its ends.
void lower_max_unpool(Lowering& l) {
  Integers strides{1, 1};
  Integers extra{0, 0};
  const Integers kernel = l.integers("kernel_shape");
  Integers given_strides = l.integers("strides");
  Integers pads = l.integers("pads");
  given_strides.resize(kernel.size(), 1);
  pads.resize(2 * kernel.size());
  for (size_t i = 0; i < kernel.size(); ++i) {
    for (const int64_t value : {kernel[i], given_strides[i], pads[i], pads[kernel.size() + i]})
      require(value >= 0 && value <= INT32_MAX, "its window is out of range");
    strides.push_back(given_strides[i]);
    extra.push_back(kernel[i] - given_strides[i] - pads[i] - pads[kernel.size() + i]);
  }
  const Blob shape =
      l.has_input(2)
          ? l.in(2)
          : l.op("Add", {l.op("Mul", {l.op("Shape", {l.in(0)}), l.list(strides)}), l.list(extra)});
  const Blob zeros = l.op("Expand@2", {l.like(0, l.in(0)), l.op("ReduceProd@2", {shape})});
  l.out(l.reshape_to(
      l.op("ScatterElements@2", {zeros, l.reshape(l.in(1), {-1}), l.reshape(l.in(0), {-1})}),
      {shape}));
}

// Before opset 11, there is one way to map coordinates.
void lower_resize(Lowering& l) {
  if (l.type() == "Resize" && l.opset() >= 11) {
    return l.out(
        l.op("Resize@2", l.inputs(),
             l.pass("antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
                    "extrapolation_value keep_aspect_ratio_policy mode nearest_mode")));
  }
  Blob scales = l.optional(1);
  if (l.has("scales")) {
    const std::vector<float>& given = l.attribute("scales", AttributeProto::kFloats).floats;
    scales = l.emitter().constant(
        DType::float32, {std::ssize(given)},
        {reinterpret_cast<const char*>(given.data()), std::span(given).size_bytes()});
  }
  const bool is_nearest = l.choice("mode", {"nearest", "linear", "bilinear"}) == 0;
  const auto resized = [&](const Blob& x, const Blob& factors, Text rounding) {
    return l.op("Resize@2", {x, "", factors},
                {{"mode", is_nearest ? "nearest" : "linear"},
                 {"coordinate_transformation_mode", "asymmetric"},
                 {"nearest_mode", rounding}});
  };
  const auto grow = [&] { return Blobs{resized(l.in(0), scales, "floor")}; };
  if (!is_nearest || l.type() == "Upsample") return l.out(grow());
  // Along an axis that shrinks, positions are rounded up.
  const Blob one = l.like(1, l.in(1));
  const auto shrink_and_grow = [&] {
    const Blob shrunk = resized(l.in(0), l.op("Minimum@2", {scales, one}), "ceil");
    return Blobs{resized(shrunk, l.op("Maximum@2", {scales, one}), "floor")};
  };
  l.out(l.branch(l.op("LT@2", {l.op("ReduceMin@2", {scales}), one}), shrink_and_grow, grow));
}

void lower_grid_sample(Lowering& l) {
  Text mode = l.text("mode", "linear");
  if (l.opset() < 20 && mode.starts_with("bi")) mode.remove_prefix(2);
  l.out(l.op("GridSample@2", l.inputs(), l.pass("align_corners padding_mode", {{"mode", mode}})));
}

void lower_roi_align(Lowering& l) {
  const bool is_aligned = l.opset() >= 16 && l.choice("coordinate_transformation_mode",
                                                      {"half_pixel", "output_half_pixel"}) == 0;
  l.out(l.op("RoIAlign@2", l.inputs(),
             l.pass("mode output_height output_width sampling_ratio spatial_scale",
                    {{"aligned", is_aligned}})));
}

}  // namespace

void add_images(Operators& table) {
  table.same("Conv", "Conv@2", kWindow);
  table.same("ConvTranspose", "ConvTranspose@2", kWindow);
  table.same("Col2Im", "Col2Im@2", kWindow);
  table.same("DeformConv", "DeformConv@2", "dilations group offset_group pads strides");
  table.same("MaxPool", "MaxPool@2", kWindow);
  table.same("AveragePool", "AveragePool@2", kWindow);
  table.same("GlobalMaxPool", "GlobalMaxPool@2");
  table.same("GlobalAveragePool", "GlobalAveragePool@2");
  table.add("LpPool", 1, lower_lp_pool);
  table.add("GlobalLpPool", 1, lower_global_lp_pool);
  table.add("MaxUnpool", 3, lower_max_unpool);
  table.add("Resize", 4, lower_resize);
  table.add("Upsample", 2, lower_resize);
  table.add("GridSample", 2, lower_grid_sample);
  table.same("AffineGrid", "AffineGrid@2", "align_corners");
  table.add("RoiAlign", 3, lower_roi_align);
  table.same("MaxRoiPool", "MaxRoIPool@2", "pooled_shape spatial_scale");
  table.same("NonMaxSuppression", "NonMaxSuppression@2", "center_point_box");
  table.same("ImageDecoder", "ImageDecoder@2", "pixel_format");
}

}  // namespace opdock::onnx
