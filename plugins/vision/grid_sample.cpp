// Sampling images at given points, and the points of an affine map.
#include <cmath>
#include <numeric>

#include "opdock/plugin.hpp"
#include "opdock/standard/backward.hpp"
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

  // Returns the shape of the result.
  static Shape check(const InferContext& c) {
    const Shape x = c.shape(0);
    const int axes = x.rank() - 2;
    require(axes >= 1 && axes <= kMostGridAxes && x.count(2) != 0, "the images should have 1 to ",
            kMostGridAxes, " spatial axes and some pixels, not the shape ", x);
    c.expect_shape(1, Shape{x[0]}.append(Shape::filled(axes, kUnknown)).append(axes));
    return x.slice(0, 2).append(c.shape(1).slice(1, 1 + axes));
  }
  static void infer(const InferContext& c) { c.output(0, c.dtype(0), check(c)); }

  void run(const RunContext& c) const {
    c.input(0).dtype() == DType::float32 ? sample<float>(c) : sample<double>(c);
  }

 protected:
  enum class Mode { linear, nearest, cubic };
  enum class Padding { zeros, border, reflection };

  template <class T>
  using Terms = std::array<std::pair<int64_t, T>, 1U << (2 * kMostGridAxes)>;

  // The pixels that a point reads, with their weights.
  template <class T>
  std::span<const std::pair<int64_t, T>> terms_at(const T* point, const Shape& x,
                                                  Terms<T>& terms) const {
    const int axes = x.rank() - 2;
    size_t count = 1;
    terms[0] = {0, 1};
    for (int axis = 0; axis < axes; ++axis) {
      const GridTaps taps = taps_at(point[axes - 1 - axis], x[2 + axis]);
      for (size_t term = count; term-- > 0;) {
        const auto [place, weight] = terms[term];
        for (int k = 0; k < taps.count; ++k)
          terms[term * taps.count + k] = {place * x[2 + axis] + taps.positions[k],
                                          static_cast<T>(weight * taps.weights[k])};
      }
      count *= taps.count;
    }
    return std::span(terms).first(count);
  }

  template <class T>
  void sample(const RunContext& c) const {
    const Shape x = c.input(0).shape();
    const int64_t points = c.output(0).shape().count(2);
    const int64_t pixels = x.count(2);
    c.parallel_for(x[0] * points, ceil_div(2048, x[1]), [&](int64_t begin, int64_t end) {
      Terms<T> room;
      for (int64_t point = begin; point < end; ++point) {
        const std::span terms = terms_at(c.in<T>(1) + point * (x.rank() - 2), x, room);
        const T* image = c.in<T>(0) + point / points * x[1] * pixels;
        T* y = c.out<T>(0) + point / points * x[1] * points + point % points;
        for (int64_t channel = 0; channel < x[1]; ++channel) {
          T sum = 0;
          for (const auto& [place, weight] : terms) sum += weight * image[channel * pixels + place];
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

// In float64. A point's slopes are differences over a millionth of a pixel.
struct GridSampleBackward : GridSample {
  using GridSample::GridSample;

  void run(const RunContext& c) const {
    const Shape x = c.input(0).shape();
    const int axes = x.rank() - 2;
    const int64_t points = c.input(2).shape().count(2);
    std::fill_n(c.out<double>(0), x.count(), 0.0);
    c.parallel_for(x[0], 1, [&](int64_t first, int64_t end) {
      Terms<double> room;
      std::array<double, kMostGridAxes> at{};
      for (int64_t point = first * points; point < end * points; ++point) {
        // Calls add(place, weight times dY) for each pixel of each channel.
        const auto spread = [&](const auto& add) {
          for (const auto& [place, weight] : terms_at(at.data(), x, room)) {
            for (int64_t plane = point / points * x[1]; plane < (point / points + 1) * x[1];
                 ++plane)
              add(plane * x.count(2) + place,
                  weight * c.in<double>(2)[plane * points + point % points]);
          }
        };
        std::copy_n(c.in<double>(1) + point * axes, axes, at.begin());
        spread([&](int64_t place, double term) { c.out<double>(0)[place] += term; });
        for (int axis = 0; axis < axes; ++axis) {
          const double centre = at[axis];
          const double step =
              1e-6 / (is_in_pixels_ ? 1 : static_cast<double>(x[x.rank() - 1 - axis]));
          double slope = 0;
          for (const double sign : {1, -1}) {
            at[axis] = centre + sign * step;
            if (mode_ != Mode::nearest)
              spread([&](int64_t place, double term) {
                slope += sign * term * c.in<double>(0)[place];
              });
          }
          at[axis] = centre;
          c.out<double>(1)[point * axes + axis] = slope / (2 * step);
        }
      }
    });
  }
};

void differentiate_grid_sample(const Backward& b) {
  const auto wide = [&](const char* blob) { return converted(b, blob, DType::float64); };
  const Names gradients =
      b.emit("GridSampleBackward@2", {wide(b.x()), wide(b.x(1)), wide(b.dy())}, 2, {}, true);
  for (const int i : {0, 1}) b.give(i, converted(b, gradients[i], b.value(b.x(i)).dtype()));
}

// The grid is linear in theta, with the points of the identity map as its factors.
void differentiate_affine_grid(const Backward& b) {
  const int axes = b.rank(b.dy()) - 2;
  const char* columns = b("Range@2", b.list({0}), b.list({axes + 1}), b.list({1}));
  const char* rows =
      b("Reshape", b("Range@2", b.list({0}), b.list({axes}), b.list({1})), b.list({-1, 1}));
  const char* identity = b("Expand@2", b.cast(b("EQ@2", rows, columns)), b("Shape", b.x()));
  const char* count = b("ReduceProd@2", b.sizes(b.dy(), axis_range(1, axes + 1)));
  const auto listed = [&](const char* grid) {
    return b.reshape(grid, {b.sizes(grid, {0}), count, b.list({axes})});
  };
  const char* points =
      b.compute("Pad@2", {listed(b.again({identity})), b.list({0, 1}), b.number(1), b.list({2})});
  b.give(0, b.product(listed(b.dy()), true, points, false));
}

void declare_sampling(Definition& definition) {
  definition.exempt("nan", "a point with a NaN in it lies outside the image")
      .exempt("extent", "points are fractions of the image's size, so repeats move them")
      .attribute("mode", "linear", "linear, nearest or cubic.")
      .attribute("padding_mode", "zeros", "What lies outside: zeros, border or reflection.")
      .attribute("in_pixels", 0, "The coordinates count pixels, from the first one's centre.")
      .with(declare_corners);
}

}  // namespace

void add_grid_sample(Registry& r) {
  r.define("GridSample@2", "Samples each image at the points of a grid.")
      .input("X", "N x C x extent.")
      .input("grid",
             "N x the output's extent x a point's coordinates, from -1 to 1 and with the last axis "
             "first.")
      .output("Y", "N x C x the output's extent.")
      .with(declare_sampling)
      .expand(expand_grid_sample)
      .infer(GridSample::infer)
      .gradient(backward<differentiate_grid_sample>);
  r.kernel<GridSample>("GridSample@2", {kFloat32 | kFloat64});

  r.define("GridSampleBackward@2", "The gradients of GridSample, in float64.")
      .input("X", "As for the forward operator.")
      .input("grid", "Likewise.")
      .input("dY", "The gradient of the result.")
      .output("dX", "The gradient of X.")
      .output("dgrid", "The gradient of the grid.")
      .with(declare_sampling)
      .infer([](const InferContext& c) {
        c.expect_shape(2, GridSample::check(c));
        for (const int i : {0, 1}) c.output_like(i, i);
      });
  r.kernel<GridSampleBackward>("GridSampleBackward@2", {kFloat64});

  r.define("AffineGrid@2", "The grid with which GridSample applies affine maps.")
      .input("theta",
             "N matrices, with a row for each coordinate and the shift in the last column.")
      .input("size", "N, C and the extent.", kReadByInference)
      .output("grid", "N x extent x coordinates.")
      .with(declare_corners)
      .expand(widen_to_float64)
      .infer(AffineGrid::infer)
      .gradient(backward<differentiate_affine_grid>, inputs_at({0}));
  r.kernel<AffineGrid>("AffineGrid@2", {kFloat64, kIndex});
}

}  // namespace opdock::vision
