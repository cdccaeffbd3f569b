// The second version of Resize, as every back end must compute it. Interpolation is separable, so
// the axes are resized one after the other.
#pragma once

#include <cmath>

#include "opdock/kernel.hpp"
#include "opdock/standard/host_device.hpp"
#include "opdock/standard/lists.hpp"

namespace opdock {

enum ResizeInput { kResized, kRegion, kScales, kSizes };
enum class Interpolation { nearest, linear, cubic };
enum class ResizeMapping {
  half_pixel,
  symmetric,
  pytorch,
  corners,
  asymmetric,
  crop,
  half_pixel_up
};

struct ResizeAxis {
  int64_t from;
  int64_t to;
  double scale = 1;
  double start = 0;  // of the region
  double end = 1;
};

// Which inputs an output is made of, along one axis.
struct ResizeFilter {
  Interpolation interpolation;
  ResizeMapping mapping;
  int rounding;
  bool antialiases;
  bool excludes_outside;
  double cubic;
  float outside;

  explicit ResizeFilter(const Node& node)
      : interpolation(
            static_cast<Interpolation>(node.choice("mode", {"nearest", "linear", "cubic"}))),
        mapping(static_cast<ResizeMapping>(node.choice(
            "coordinate_transformation_mode",
            {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
             "asymmetric", "tf_crop_and_resize", "tf_half_pixel_for_nn"}))),
        rounding(node.choice("nearest_mode",
                             {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        antialiases(node.flag("antialias")),
        excludes_outside(node.flag("exclude_outside")),
        cubic(node.real("cubic_coeff_a")),
        outside(node.real("extrapolation_value")) {}

  // How many inputs each output has.
  OPDOCK_HOST_DEVICE int64_t width(const ResizeAxis& axis) const {
    if (interpolation == Interpolation::nearest) return 1;
    return 2 * static_cast<int64_t>(
                   std::ceil((interpolation == Interpolation::cubic ? 2 : 1) / narrowing(axis)));
  }

  // Those inputs and their weights. The first input is -1 outside the region.
  OPDOCK_HOST_DEVICE void write_taps(const ResizeAxis& axis, int64_t position, int64_t* inputs,
                                     double* weights) const {
    const auto last = static_cast<double>(axis.from - 1);
    const double x = source_of(axis, position);
    if (mapping == ResizeMapping::crop && !(x >= 0 && x <= last)) {
      inputs[0] = -1;
    } else if (interpolation == Interpolation::nearest) {
      inputs[0] = static_cast<int64_t>(std::clamp(rounded(x), 0.0, last));
      weights[0] = 1;
    } else {
      const int64_t reach = width(axis) / 2;
      double total = 0;
      for (int64_t k = 0; k < 2 * reach; ++k) {
        const double at = std::floor(x) + static_cast<double>(k + 1 - reach);
        inputs[k] = static_cast<int64_t>(std::clamp(at, 0.0, last));
        total += weights[k] =
            excludes_outside && (at < 0 || at > last) ? 0 : weight_at((at - x) * narrowing(axis));
      }
      for (int64_t k = 0; k < 2 * reach && total != 0; ++k) weights[k] /= total;
    }
  }

 private:
  OPDOCK_HOST_DEVICE double narrowing(const ResizeAxis& axis) const {
    return antialiases ? std::min(axis.scale, 1.0) : 1;
  }
  OPDOCK_HOST_DEVICE double rounded(double x) const {
    if (rounding < 2) return rounding == 0 ? std::ceil(x - 0.5) : std::floor(x + 0.5);
    return rounding == 2 ? std::floor(x) : std::ceil(x);
  }

  OPDOCK_HOST_DEVICE double source_of(const ResizeAxis& axis, int64_t position) const {
    const auto x = static_cast<double>(position);
    const auto from = static_cast<double>(axis.from);
    const double exact = axis.scale * from;  // the size before rounding
    const double centred = (x + 0.5) / axis.scale - 0.5;
    switch (mapping) {
      case ResizeMapping::symmetric:
        return from / 2 * (1 - static_cast<double>(axis.to) / exact) + centred;
      case ResizeMapping::pytorch: return axis.to > 1 ? centred : 0;
      case ResizeMapping::corners:
        return x * (from - 1) / std::max(static_cast<double>(axis.to) - 1, 1.0);
      case ResizeMapping::asymmetric: return x / axis.scale;
      case ResizeMapping::half_pixel_up: return centred + 0.5;
      case ResizeMapping::crop:
        return axis.start * (from - 1) +
               (axis.end - axis.start) * (from - 1) * (axis.to > 1 ? x / (exact - 1) : 0.5);
      default: return centred;
    }
  }

  OPDOCK_HOST_DEVICE double weight_at(double distance) const {
    const double d = std::abs(distance);
    if (interpolation == Interpolation::linear) return std::max(1 - d, 0.0);
    if (d <= 1) return ((cubic + 2) * d - (cubic + 3)) * d * d + 1;
    return d < 2 ? cubic * (((d - 5) * d + 8) * d - 4) : 0;
  }
};

class ResizeSettings {
 public:
  ResizeSettings(const Node& node, int rank)
      : filter(node),
        axes(node.integers("axes").empty() ? axis_range(0, rank)
                                           : canonical_axes(Shape(node.integers("axes")), rank)),
        policy_(node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"})) {
  }
  explicit ResizeSettings(const KernelSetup& setup)
      : ResizeSettings(setup, setup.input(0).rank()) {}

  template <class Context>
  static bool is_given(const Context& c, int input) {
    return c.has_input(input) && c.input(input).count() != 0;
  }

  template <class Context>
  ResizeAxis axis_at(const Context& c, int i) const {
    const auto size_at = [&](int index) {
      return c.input(kResized).dim(static_cast<int>(axes[index]));
    };
    ResizeAxis axis{size_at(i), kUnknown};
    double size = 0;
    if (is_given(c, kSizes)) {
      const Shape sizes = given_shape(integers_in(c.input(kSizes)));
      const auto ratio = [&](int index) {
        return static_cast<double>(sizes[index]) / static_cast<double>(size_at(index));
      };
      axis.scale = ratio(i);
      for (int other = 0; policy_ != 0 && other < axes.rank(); ++other) {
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

  // Calls resample(axis, outer, inner, is_last) for each axis that changes. The last axis goes
  // first, while there are the fewest rows: it has no vectors to work on.
  template <class Resample>
  void for_each_pass(const RunContext& c, const Resample& resample) const {
    Shape shape = c.input(kResized).shape();
    for (int axis = shape.rank() - 1, lowest = first_changing(c); axis >= lowest; --axis) {
      const std::optional<ResizeAxis> along = changing(c, axis);
      if (!along) continue;
      shape[axis] = along->to;
      resample(*along, shape.count(0, axis), shape.count(axis + 1), axis == lowest);
    }
  }

  const ResizeFilter filter;
  const Shape axes;

 private:
  std::optional<ResizeAxis> changing(const RunContext& c, int position) const {
    const auto i = static_cast<int>(std::ranges::find(axes, position) - axes.begin());
    if (i == axes.rank()) return std::nullopt;
    ResizeAxis axis = axis_at(c, i);
    if (filter.mapping == ResizeMapping::crop && is_given(c, kRegion)) {
      axis.start = c.in<float>(kRegion)[i];
      axis.end = c.in<float>(kRegion)[axes.rank() + i];
    }
    return axis.scale == 1 && axis.start == 0 && axis.end == 1 ? std::nullopt : std::optional(axis);
  }

  int first_changing(const RunContext& c) const {
    int axis = 0;
    while (axis < c.input(kResized).rank() && !changing(c, axis)) ++axis;
    return axis;
  }

  int policy_;
};

}  // namespace opdock
