// Resize. Interpolation is separable, so the axes are resized one after the other.
#include <cmath>

#include "compute/dtypes.hpp"
#include "compute/parallel.hpp"
#include "fused/names.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/backward.hpp"
#include "opdock/standard/lists.hpp"

namespace opdock::cpu {
namespace {

enum ResizeInput { kResized, kRegion, kScales, kSizes };
enum class Filter { nearest, linear, cubic };
enum class Mapping { half_pixel, symmetric, pytorch, corners, asymmetric, crop, half_pixel_up };

struct ResizeAxis {
  int64_t from;
  int64_t to;
  double scale = 1;
  double start = 0;  // of the region
  double end = 1;
};

// For each output position, `width` inputs and their weights. The first input is -1 outside the
// region.
struct ResizeTaps {
  int64_t width;
  int64_t* inputs;
  double* weights;
};

template <class Context>
bool is_given(const Context& c, int input) {
  return c.has_input(input) && c.input(input).count() != 0;
}

class Resize {
 public:
  Resize(const Node& node, int rank)
      : filter_(static_cast<Filter>(node.choice("mode", {"nearest", "linear", "cubic"}))),
        mapping_(static_cast<Mapping>(node.choice(
            "coordinate_transformation_mode",
            {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
             "asymmetric", "tf_crop_and_resize", "tf_half_pixel_for_nn"}))),
        rounding_(node.choice("nearest_mode",
                              {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        policy_(node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"})),
        axes_(node.integers("axes").empty() ? axis_range(0, rank)
                                            : canonical_axes(Shape(node.integers("axes")), rank)),
        antialiases_(node.flag("antialias")),
        excludes_outside_(node.flag("exclude_outside")),
        cubic_(node.real("cubic_coeff_a")),
        outside_(node.real("extrapolation_value")) {}
  explicit Resize(const KernelSetup& setup) : Resize(setup, setup.input(0).rank()) {}

  static void infer(const InferContext& c) {
    Shape shape = c.shape(kResized);
    const Resize resize(c, shape.rank());
    require(is_given(c, kScales) != is_given(c, kSizes), "give either the scales or the sizes");
    const int given = is_given(c, kSizes) ? kSizes : kScales;
    c.expect_dtype(given, given == kSizes ? DType::int64 : DType::float32);
    c.expect_count(given, resize.axes_.rank(), "one for each axis");
    if (resize.mapping_ == Mapping::crop && is_given(c, kRegion))
      c.expect_count(kRegion, int64_t{2} * resize.axes_.rank(), "two for each axis");
    for (int i = 0; i < resize.axes_.rank(); ++i)
      shape[static_cast<int>(resize.axes_[i])] =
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
      Shape shape = c.input(kResized).shape();
      const T* x = c.in<T>(kResized);
      // The last axis goes first, while there are the fewest rows: it has no vectors to work on.
      for (int axis = shape.rank() - 1, lowest = first_changing(c); axis >= lowest; --axis) {
        const std::optional<ResizeAxis> along = changing(c, axis);
        if (!along) continue;
        shape[axis] = along->to;
        T* y = axis == lowest ? c.out<T>(0) : c.scratch<T>(shape.count());
        resample(c, *along, taps_for(c, *along), x, shape.count(0, axis), shape.count(axis + 1), y);
        x = y;
      }
      parallel_copy(c, x, c.out<T>(0), shape.count());
    });
  }

 private:
  // Whether ResizeNearest does the same, whatever the sizes.
  bool repeats_pixels(const Expansion& e) const {
    if (!is_given(e, kScales) || is_given(e, kSizes) || filter_ != Filter::nearest ||
        axes_ != axis_range(0, 4))
      return false;
    const Tensor scales = e.input(kScales);
    if (e.input(0).dtype() != DType::float32 || e.input(0).rank() != 4 || !scales.has_contents() ||
        scales.count() != 4)
      return false;
    const auto* s = scales.data<float>();
    return mapping_ == Mapping::asymmetric && rounding_ == 2 && s[0] == 1 && s[1] == 1;
  }

  template <class Context>
  ResizeAxis axis_at(const Context& c, int i) const {
    const auto size_at = [&](int index) {
      return c.input(kResized).dim(static_cast<int>(axes_[index]));
    };
    ResizeAxis axis{size_at(i), kUnknown};
    double size = 0;
    if (is_given(c, kSizes)) {
      const Shape sizes = given_shape(integers_in(c.input(kSizes)));
      const auto ratio = [&](int index) {
        return static_cast<double>(sizes[index]) / static_cast<double>(size_at(index));
      };
      axis.scale = ratio(i);
      for (int other = 0; policy_ != 0 && other < axes_.rank(); ++other) {
        if (size_at(other) == kUnknown) return axis;
        axis.scale =
            policy_ == 1 ? std::min(axis.scale, ratio(other)) : std::max(axis.scale, ratio(other));
      }
      size = policy_ == 0 ? static_cast<double>(sizes[i])
                          : axis.scale * static_cast<double>(axis.from) + 0.5;
    } else {
      const float scale = c.input(kScales).template data<float>()[i];
      require(scale > 0, "a scale should be positive, but is ", scale);
      if (axis.from == kUnknown) return axis;
      axis.scale = scale;
      size = scale == 1 ? static_cast<double>(axis.from) : scale * static_cast<float>(axis.from);
    }
    require(size < 0x1p53 && (axis.from != 0 || size < 1), "cannot resize an axis of ", axis.from,
            " to ", size);
    axis.to = static_cast<int64_t>(size);
    return axis;
  }

  std::optional<ResizeAxis> changing(const RunContext& c, int position) const {
    const auto i = static_cast<int>(std::ranges::find(axes_, position) - axes_.begin());
    if (i == axes_.rank()) return std::nullopt;
    ResizeAxis axis = axis_at(c, i);
    if (mapping_ == Mapping::crop && is_given(c, kRegion)) {
      axis.start = c.in<float>(kRegion)[i];
      axis.end = c.in<float>(kRegion)[axes_.rank() + i];
    }
    return axis.scale == 1 && axis.start == 0 && axis.end == 1 ? std::nullopt : std::optional(axis);
  }

  int first_changing(const RunContext& c) const {
    int axis = 0;
    while (axis < c.input(kResized).rank() && !changing(c, axis)) ++axis;
    return axis;
  }

  double source_of(const ResizeAxis& axis, int64_t position) const {
    const auto x = static_cast<double>(position);
    const auto from = static_cast<double>(axis.from);
    const double exact = axis.scale * from;  // the size before rounding
    const double centred = (x + 0.5) / axis.scale - 0.5;
    switch (mapping_) {
      case Mapping::symmetric:
        return from / 2 * (1 - static_cast<double>(axis.to) / exact) + centred;
      case Mapping::pytorch: return axis.to > 1 ? centred : 0;
      case Mapping::corners:
        return x * (from - 1) / std::max(static_cast<double>(axis.to) - 1, 1.0);
      case Mapping::asymmetric: return x / axis.scale;
      case Mapping::half_pixel_up: return centred + 0.5;
      case Mapping::crop:
        return axis.start * (from - 1) +
               (axis.end - axis.start) * (from - 1) * (axis.to > 1 ? x / (exact - 1) : 0.5);
      default: return centred;
    }
  }

  double weight_at(double distance) const {
    const double d = std::abs(distance);
    if (filter_ == Filter::linear) return std::max(1 - d, 0.0);
    if (d <= 1) return ((cubic_ + 2) * d - (cubic_ + 3)) * d * d + 1;
    return d < 2 ? cubic_ * (((d - 5) * d + 8) * d - 4) : 0;
  }

  ResizeTaps taps_for(const RunContext& c, const ResizeAxis& axis) const {
    const double narrowing = antialiases_ ? std::min(axis.scale, 1.0) : 1;
    const auto reach =
        static_cast<int64_t>(std::ceil((filter_ == Filter::cubic ? 2 : 1) / narrowing));
    const int64_t width = filter_ == Filter::nearest ? 1 : 2 * reach;
    const ResizeTaps taps{width, c.scratch<int64_t>(dim_product(axis.to, width)),
                          c.scratch<double>(axis.to * width)};
    const auto last = static_cast<double>(axis.from - 1);
    for (int64_t position = 0; position < axis.to; ++position) {
      int64_t* inputs = taps.inputs + position * width;
      double* weights = taps.weights + position * width;
      const double x = source_of(axis, position);
      if (mapping_ == Mapping::crop && !(x >= 0 && x <= last)) {
        inputs[0] = -1;
      } else if (filter_ == Filter::nearest) {
        const double rounded[] = {std::ceil(x - 0.5), std::floor(x + 0.5), std::floor(x),
                                  std::ceil(x)};
        inputs[0] = static_cast<int64_t>(std::clamp(rounded[rounding_], 0.0, last));
        weights[0] = 1;
      } else {
        double total = 0;
        for (int64_t k = 0; k < width; ++k) {
          const double at = std::floor(x) + static_cast<double>(k + 1 - reach);
          inputs[k] = static_cast<int64_t>(std::clamp(at, 0.0, last));
          total += weights[k] =
              excludes_outside_ && (at < 0 || at > last) ? 0 : weight_at((at - x) * narrowing);
        }
        for (double& weight : std::span(weights, total != 0 ? width : 0)) weight /= total;
      }
    }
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
                       if (inputs[0] < 0) std::fill_n(target, inner, static_cast<T>(outside_));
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

  Filter filter_;
  Mapping mapping_;
  int rounding_;
  int policy_;
  Shape axes_;
  bool antialiases_;
  bool excludes_outside_;
  double cubic_;
  float outside_;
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
