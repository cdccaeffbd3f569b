// Sampling images at given points, and the points of an affine map.
#include <cmath>
#include <numeric>

#include "opdock/plugin.hpp"
#include "opdock/standard/lists.hpp"
#include "opdock/standard/widen.hpp"

namespace opdock::vision {
namespace {

constexpr int kMostGridAxes = 4;

// The pixels that a point reads along one axis. Those outside the image are left out.
struct GridTaps {
  int count = 0;
  std::array<int64_t, 4> positions{};
  std::array<double, 4> weights{};
};

class GridSample {
 public:
  explicit GridSample(const Node& node)
      : mode_(static_cast<Mode>(node.choice("mode", {"linear", "nearest", "cubic"}))),
        padding_(
            static_cast<Padding>(node.choice("padding_mode", {"zeros", "border", "reflection"}))),
        aligns_corners_(node.flag("align_corners")),
        is_in_pixels_(node.flag("in_pixels")) {}

  static void infer(const InferContext& c) {
    const Shape x = c.shape(0);
    const int axes = x.rank() - 2;
    require(axes >= 1 && axes <= kMostGridAxes && x.count(2) != 0, "the images should have 1 to ",
            kMostGridAxes, " spatial axes and some pixels, not the shape ", x);
    c.expect_shape(1, Shape{x[0]}.append(Shape::filled(axes, kUnknown)).append(axes));
    c.output(0, c.dtype(0), x.slice(0, 2).append(c.shape(1).slice(1, 1 + axes)));
  }

  void run(const RunContext& c) const {
    c.input(0).dtype() == DType::float32 ? sample<float>(c) : sample<double>(c);
  }

 private:
  enum class Mode { linear, nearest, cubic };
  enum class Padding { zeros, border, reflection };

  template <class T>
  void sample(const RunContext& c) const {
    const Shape x = c.input(0).shape();
    const int axes = x.rank() - 2;
    const int64_t points = c.output(0).shape().count(2);
    const int64_t pixels = x.count(2);
    c.parallel_for(x[0] * points, ceil_div(2048, x[1]), [&](int64_t begin, int64_t end) {
      std::array<std::pair<int64_t, T>, 1U << (2 * kMostGridAxes)> terms;
      for (int64_t point = begin; point < end; ++point) {
        size_t count = 1;
        terms[0] = {0, 1};
        for (int axis = 0; axis < axes; ++axis) {
          const GridTaps taps = taps_at(c.in<T>(1)[point * axes + axes - 1 - axis], x[2 + axis]);
          for (size_t term = count; term-- > 0;) {
            const auto [place, weight] = terms[term];
            for (int k = 0; k < taps.count; ++k)
              terms[term * taps.count + k] = {place * x[2 + axis] + taps.positions[k],
                                              static_cast<T>(weight * taps.weights[k])};
          }
          count *= taps.count;
        }
        const T* image = c.in<T>(0) + point / points * x[1] * pixels;
        T* y = c.out<T>(0) + point / points * x[1] * points + point % points;
        for (int64_t channel = 0; channel < x[1]; ++channel) {
          T sum = 0;
          for (const auto& [place, weight] : std::span(terms).first(count))
            sum += weight * image[channel * pixels + place];
          y[channel * points] = sum;
        }
      }
    });
  }

  double padded(double x, double last) const {
    const double margin = aligns_corners_ ? 0 : 0.5;
    const double span = last + 2 * margin;
    if (padding_ == Padding::reflection && span > 0)
      x = span - std::abs(std::fmod(std::abs(x + margin), 2 * span) - span) - margin;
    return padding_ == Padding::zeros ? x : std::clamp(x, 0.0, last);
  }

  template <class T>
  GridTaps taps_at(T coordinate, int64_t size) const {
    const auto last = static_cast<T>(size - 1);
    double x =
        aligns_corners_ ? (coordinate + 1) / 2 * last : ((coordinate + 1) * (last + 1) - 1) / 2;
    if (is_in_pixels_) x = coordinate;
    if (mode_ != Mode::cubic) x = padded(x, last);
    GridTaps taps;
    const auto add = [&](double position, double weight) {
      position = padded(position, last);
      if (!(position >= 0 && position <= last)) return;
      taps.positions[taps.count] = std::min(static_cast<int64_t>(position), size - 1);
      taps.weights[taps.count++] = weight;
    };
    if (mode_ == Mode::nearest) return add(std::nearbyint(x), 1), taps;
    const int reach = mode_ == Mode::cubic ? 2 : 1;
    for (int k = 1 - reach; k <= reach; ++k) {
      const double d = std::abs(std::floor(x) + k - x);
      const double cubic =
          d <= 1 ? (1.25 * d - 2.25) * d * d + 1 : -0.75 * (((d - 5) * d + 8) * d - 4);
      add(std::floor(x) + k, mode_ == Mode::cubic ? cubic : 1 - d);
    }
    return taps;
  }

  Mode mode_;
  Padding padding_;
  bool aligns_corners_;
  bool is_in_pixels_;
};

void expand_grid_sample(const Expansion& e) {
  const DType dtype = e.input(0).dtype();
  const DType wide = wider_float(dtype) == DType::float32 ? DType::float32 : DType::float64;
  const Names inputs{converted(e, e.in(0), wide), converted(e, e.in(1), wide)};
  if (inputs != e.inputs())
    e.output(0, converted(e, e.emit("GridSample@2", inputs, 1, {}, true).front(), dtype));
}

struct AffineGrid {
  explicit AffineGrid(const KernelSetup& setup) : aligns_corners(setup.flag("align_corners")) {}

  static void infer(const InferContext& c) {
    const int64_t axes = known_length(c, 1) - 2;
    require(axes >= 1, "the size should have a spatial axis");
    const std::optional<Shape> known = known_integers(c, 1);
    const Shape size = known ? given_shape(*known) : Shape::filled(axes + 2, kUnknown);
    c.expect_shape(0, {size[0], axes, axes + 1});
    c.output(0, c.dtype(0), size.without(1).append(axes));
  }

  void run(const RunContext& c) const {
    const Shape shape = c.output(0).shape();
    const int axes = shape.rank() - 2;
    for (int64_t point = 0; point * axes < c.output(0).count(); ++point) {
      std::array<double, kMaxRank> at{};
      int64_t rest = point;
      for (int i = 0; i < axes; rest /= shape[axes - i++]) {
        const auto size = static_cast<double>(shape[axes - i]);
        const auto index = static_cast<double>(rest % shape[axes - i]);
        at[i] = (aligns_corners ? 2 * index / std::max(size - 1, 1.0) : (2 * index + 1) / size) - 1;
      }
      for (int i = 0; i < axes; ++i) {
        const double* row = c.in<double>(0) + (rest * axes + i) * (axes + 1);
        c.out<double>(0)[point * axes + i] =
            std::inner_product(row, row + axes, at.begin(), row[axes]);
      }
    }
  }

  bool aligns_corners;
};

void declare_corners(Definition& definition) {
  definition.attribute("align_corners", 0,
                       "-1 and 1 are the centres of the outer pixels, not their edges.");
}

}  // namespace

void add_grid_sample(Registry& r) {
  r.define("GridSample@2", "Samples each image at the points of a grid.")
      .input("X", "N x C x extent.")
      .input("grid",
             "N x the output's extent x a point's coordinates, from -1 to 1 and with the last axis "
             "first.")
      .output("Y", "N x C x the output's extent.")
      .exempt("nan", "a point with a NaN in it lies outside the image")
      .exempt("extent", "points are fractions of the image's size, so repeats move them")
      .attribute("mode", "linear", "linear, nearest or cubic.")
      .attribute("padding_mode", "zeros", "What lies outside: zeros, border or reflection.")
      .attribute("in_pixels", 0, "The coordinates count pixels, from the first one's centre.")
      .with(declare_corners)
      .expand(expand_grid_sample)
      .infer(GridSample::infer);
  r.kernel<GridSample>("GridSample@2", {kFloat32 | kFloat64});

  r.define("AffineGrid@2", "The grid with which GridSample applies affine maps.")
      .input("theta",
             "N matrices, with a row for each coordinate and the shift in the last column.")
      .input("size", "N, C and the extent.", kReadByInference)
      .output("grid", "N x extent x coordinates.")
      .with(declare_corners)
      .expand(widen_to_float64)
      .infer(AffineGrid::infer);
  r.kernel<AffineGrid>("AffineGrid@2", {kFloat64, kIndex});
}

}  // namespace opdock::vision
