// Resize. Interpolation is separable, so the axes are resized one after the other.
#include "opdock/standard/resize.hpp"
#include "compute/dtypes.hpp"
#include "compute/parallel.hpp"
#include "fused/names.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/backward.hpp"
#include "opdock/standard/lists.hpp"

namespace opdock::cpu {
namespace {

// Those of all output positions.
struct ResizeTaps {
  int64_t width;
  int64_t* inputs;
  double* weights;
};

class Resize : ResizeSettings {
 public:
  using ResizeSettings::ResizeSettings;

  static void infer(const InferContext& c) {
    Shape shape = c.shape(kResized);
    const Resize resize(c, shape.rank());
    require(is_given(c, kScales) != is_given(c, kSizes), "give either the scales or the sizes");
    const int given = is_given(c, kSizes) ? kSizes : kScales;
    c.expect_dtype(given, given == kSizes ? DType::int64 : DType::float32);
    c.expect_count(given, resize.axes.rank(), "one for each axis");
    if (resize.filter.mapping == ResizeMapping::crop && is_given(c, kRegion))
      c.expect_count(kRegion, int64_t{2} * resize.axes.rank(), "two for each axis");
    for (int i = 0; i < resize.axes.rank(); ++i)
      shape[static_cast<int>(resize.axes[i])] =
          c.input(given).has_contents() ? resize.axis_at(c, i).to : kUnknown;
    c.output(0, c.dtype(kResized), shape);
  }

  static void expand(const Expansion& e) {
    const Tensor x = e.input(kResized);
    const Resize resize(e, x.rank());
    if (resize.repeats_pixels(e)) {
      const auto* scales = e.input(kScales).data<float>();
      return e.output(0, e.compute("ResizeNearest", {e.in(0)},
                                   {{"height_scale", scales[2]}, {"width_scale", scales[3]}}));
    }
    if (e.has_kernel() || compute_on_string_numbers(e, 1)) return;
    Names inputs = e.inputs();
    const bool is_exact = size_of(x.dtype()) < 4 || x.dtype() == DType::float32;
    inputs[kResized] = converted(e, e.in(kResized), is_exact ? DType::float32 : DType::float64);
    if (e.has_input(kRegion)) inputs[kRegion] = converted(e, e.in(kRegion), DType::float32);
    if (inputs == e.inputs()) return;
    const char* y = e.emit("Resize@2", inputs, 1, {}, true).front();
    e.output(0, converted(e, is_floating(x.dtype()) ? y : e.compute("Round@2", {y}), x.dtype()));
  }

  void run(const RunContext& c) const {
    visit_reals(c.input(kResized).dtype(), [&]<class T>(T) {
      const T* x = c.in<T>(kResized);
      for_each_pass(c, [&](const ResizeAxis& axis, int64_t outer, int64_t inner, bool is_last) {
        T* y = is_last ? c.out<T>(0) : c.scratch<T>(Shape{outer, axis.to, inner}.count());
        resample(c, axis, taps_for(c, axis), x, outer, inner, y);
        x = y;
      });
      parallel_copy(c, x, c.out<T>(0), c.output(0).count());
    });
  }

 private:
  // Whether ResizeNearest does the same, whatever the sizes.
  bool repeats_pixels(const Expansion& e) const {
    if (!is_given(e, kScales) || is_given(e, kSizes) ||
        filter.interpolation != Interpolation::nearest || axes != axis_range(0, 4))
      return false;
    const Tensor scales = e.input(kScales);
    if (e.input(0).dtype() != DType::float32 || e.input(0).rank() != 4 || !scales.has_contents() ||
        scales.count() != 4)
      return false;
    const auto* s = scales.data<float>();
    return filter.mapping == ResizeMapping::asymmetric && filter.rounding == 2 && s[0] == 1 &&
           s[1] == 1;
  }

  ResizeTaps taps_for(const RunContext& c, const ResizeAxis& axis) const {
    const int64_t width = filter.width(axis);
    const ResizeTaps taps{width, c.scratch<int64_t>(dim_product(axis.to, width)),
                          c.scratch<double>(axis.to * width)};
    for (int64_t at = 0; at < axis.to; ++at)
      filter.write_taps(axis, at, taps.inputs + at * width, taps.weights + at * width);
    return taps;
  }

  template <class T>
  void resample(const RunContext& c, const ResizeAxis& axis, const ResizeTaps& taps, const T* x,
                int64_t outer, int64_t inner, T* y) const {
    c.parallel_for(outer * axis.to, rows_per_piece(inner * taps.width),
                   [&](int64_t row, int64_t end) {
                     const T* source = x + row / axis.to * axis.from * inner;
                     for (int64_t position = row % axis.to; row < end; ++row) {
                       const int64_t* inputs = taps.inputs + position * taps.width;
                       const double* weights = taps.weights + position * taps.width;
                       T* target = y + row * inner;
                       if (inputs[0] < 0)
                         std::fill_n(target, inner, static_cast<T>(filter.outside));
                       for (int64_t k = 0; k < taps.width && inputs[0] >= 0; ++k) {
                         const T* line = source + inputs[k] * inner;
                         const auto weight = static_cast<T>(weights[k]);
                         for (int64_t i = 0; i < inner; ++i)
                           target[i] = k == 0 ? weight * line[i] : target[i] + weight * line[i];
                       }
                       if (++position == axis.to) position = 0, source += axis.from * inner;
                     }
                   });
  }
};

// Interpolation is a matrix for each axis, which is what the operator makes of a unit matrix.
void differentiate_resize(const Backward& b) {
  const bool crops = b.text("coordinate_transformation_mode") == "tf_crop_and_resize";
  if (b.text("mode") == "nearest" && !crops) return differentiate_copies(b);
  const bool has_scales = b.is_given(2) && b.value(b.x(2)).count() != 0;
  const int rank = b.rank(b.x());
  const Shape axes =
      b.has("axes") ? canonical_axes(Shape(b.integers("axes")), rank) : axis_range(0, rank);
  const char* gradient = b.dy();
  for (int i = 0; i < axes.rank(); ++i) {
    const Tensor wanted = b.value(b.x(has_scales ? 2 : 3));
    const int64_t size = b.value(b.x()).dim(static_cast<int>(axes[i]));
    const bool stays = has_scales
                           ? wanted.is_constant() && wanted.data<float>()[i] == 1
                           : size != kUnknown && b.text("keep_aspect_ratio_policy") == "stretch" &&
                                 size == b.value(b.y()).dim(static_cast<int>(axes[i]));
    if (stays && !crops) continue;
    const char* places = b("Range@2", b.list({0}), b.sizes(b.x(), {axes[i]}), b.list({1}));
    const char* unit = b.cast(b("EQ@2", b("Reshape", places, b.list({-1, 1})), places));
    Names inputs{unit, "", "", ""};
    if (crops && b.is_given(1))
      inputs[1] = b.compute("Slice@2", {b.x(1), b.list({i}), b.list({INT32_MAX}), b.list({0}),
                                        b.list({axes.rank()})});
    if (has_scales) {
      inputs[2] = b("Gather", b.x(2), b.list({i}));
    } else if (b.text("keep_aspect_ratio_policy") == "stretch") {
      inputs[3] = b.sizes(b.y(), {axes[i]});
    } else {
      fail("there is no gradient with a keep_aspect_ratio_policy");
    }
    const char* matrix =
        b.emit("Resize@2", inputs, 1, {{"axes", Shape{1}}, {"extrapolation_value", 0.0}}, true)
            .front();
    const char* rows = b.compute("MoveAxis@2", {gradient}, {{"from", axes[i]}, {"to", -1}});
    gradient = b.compute("MoveAxis@2", {b.product(rows, false, matrix, true)},
                         {{"from", -1}, {"to", axes[i]}});
  }
  const bool can_check = b.value(gradient).shape().is_known() && b.value(b.x()).shape().is_known();
  b.give(0, can_check ? b(kViewIfEqual, gradient, b("Shape", gradient), b("Shape", b.x()))
                      : b("ResizeLike", gradient, b.x()));
}

}  // namespace

void add_resize(Registry& r) {
  r.define("Resize@2", "Resizes some axes, by the nearest element or by interpolation.")
      .input("X", "Any shape and dtype. Integers are rounded.")
      .input(
          "roi",
          "For tf_crop_and_resize: where each axis starts, and then where each ends, from 0 to 1.",
          kSkippable)
      .input("scales", "A float32 factor for each axis. The sizes are rounded down.",
             kSkippable | kReadByInference)
      .input("sizes", "In place of the scales, as int64.", kSkippable | kReadByInference)
      .output("Y", "The resized tensor.")
      .attribute("mode", "nearest", "nearest, linear or cubic.")
      .attribute("coordinate_transformation_mode", "half_pixel",
                 "Where an output lies in X: half_pixel, half_pixel_symmetric, pytorch_half_pixel, "
                 "align_corners, asymmetric, tf_crop_and_resize or tf_half_pixel_for_nn, as ONNX "
                 "defines them.")
      .attribute("nearest_mode", "round_prefer_floor",
                 "round_prefer_floor, round_prefer_ceil, floor or ceil.")
      .attribute(
          "keep_aspect_ratio_policy", "stretch",
          "stretch, or not_larger or not_smaller than the sizes with one scale for all axes.")
      .optional("axes", AttributeType::integers,
                "Those that the other inputs refer to; all by default.")
      .attribute("antialias", 0, "Widen the filter when shrinking.")
      .attribute("exclude_outside", 0,
                 "Positions outside X get no weight, instead of the value at its edge.")
      .attribute("cubic_coeff_a", -0.75, "The cubic filter's coefficient.")
      .attribute("extrapolation_value", 0.0, "For tf_crop_and_resize: the value outside X.")
      .expand(Resize::expand)
      .infer(Resize::infer)
      .gradient(backward<differentiate_resize>, inputs_at({0}));
  r.kernel<Resize>("Resize@2", {kReals, kFloat32, kFloat32, kInt64});
}

}  // namespace opdock::cpu
