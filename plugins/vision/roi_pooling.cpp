// The second version of RoIAlign, and MaxRoIPool.
#include <cmath>

#include "opdock/plugin.hpp"
#include "opdock/standard/widen.hpp"

namespace opdock::vision {
namespace {

double larger(double a, double b) { return std::isnan(b) ? b : std::max(a, b); }

// Calls pool(plane, region, bin row, bin column) for each element of the result.
template <class ImageOf, class Pool>
void pool_regions(const RunContext& c, const ImageOf& image_of, const Pool& pool) {
  const Shape x = c.input(0).shape();
  const Shape y = c.output(0).shape();
  c.parallel_for(y[0], 1, [&](int64_t region, int64_t end) {
    for (; region < end; ++region) {
      const double image = image_of(region);
      require(image >= 0 && image < static_cast<double>(x[0]), "region ", region,
              " is of the image ", image, ", and there are ", x[0]);
      const double* first = c.in<double>(0) + static_cast<int64_t>(image) * x.count(1);
      for (int64_t at = 0, bins = y.count(2); at < y[1] * bins; ++at)
        c.out<double>(0)[region * y[1] * bins + at] =
            pool(first + at / bins * x.count(2), region, std::array{at % bins / y[3], at % y[3]});
    }
  });
}

void infer_regions(const InferContext& c, int64_t box_size, const Shape& bins) {
  c.expect_rank(0, 4);
  c.expect_shape(1, {kUnknown, box_size});
  require(bins.rank() == 2 && c.shape(0).count(2) != 0,
          "it needs two numbers of bins, and images that are not empty");
  c.output(0, c.dtype(0), Shape{c.shape(1)[0], c.shape(0)[1]}.append(given_shape(bins)));
}

class BilinearBins {
 public:
  explicit BilinearBins(const KernelSetup& setup)
      : is_max_(setup.choice("mode", {"avg", "max"}) == 1),
        is_aligned_(setup.flag("aligned")),
        samples_(setup.integer("sampling_ratio")),
        scale_(setup.real("spatial_scale")) {}

  // The first version is the fast one.
  static void expand(const Expansion& e) {
    if (wider_float(e.input(0).dtype()) != DType::float32 || e.text("mode") != "avg")
      return widen_to_float64(e);
    e.infer();
    const char* images =
        e.compute("ExpandDims", {converted(e, e.in(2), DType::float32)}, {{"dims", Shape{1}}});
    const char* regions =
        e.emit("Concat", {images, converted(e, e.in(1), DType::float32)}, 2, {{"axis", 1}}).front();
    const char* y = e.emit("RoIAlign", {converted(e, e.in(0), DType::float32), regions}, 1,
                           {{"pooled_h", e.integer("output_height")},
                            {"pooled_w", e.integer("output_width")},
                            {"aligned", e.integer("aligned")}},
                           true)
                        .front();
    e.output(0, converted(e, y, e.input(0).dtype()));
  }

  void run(const RunContext& c) const {
    const std::array sizes{c.input(0).dim(2), c.input(0).dim(3)};
    pool_regions(
        c, [&](int64_t region) { return static_cast<double>(c.input(2).integer(region)); },
        [&](const double* plane, int64_t region, const std::array<int64_t, 2>& bin) {
          const auto samples = [&](int axis) {
            return samples_of(c.in<double>(1) + 4 * region + 1 - axis, bin[axis],
                              c.output(0).dim(2 + axis), sizes[axis]);
          };
          const std::vector<Sample> rows = samples(0);
          const std::vector<Sample> columns = samples(1);
          double sum = 0;
          double largest =
              rows.empty() || columns.empty() ? 0 : -std::numeric_limits<double>::infinity();
          for (const Sample& row : rows) {
            for (const Sample& column : columns) {
              for (int corner = 0; corner < 4; ++corner) {
                const double term =
                    row[corner / 2].second * column[corner % 2].second *
                    plane[row[corner / 2].first * sizes[1] + column[corner % 2].first];
                sum += term;
                largest = larger(largest, term);
              }
            }
          }
          return is_max_
                     ? largest
                     : sum / static_cast<double>(std::max<size_t>(rows.size() * columns.size(), 1));
        });
  }

 private:
  using Sample = std::array<std::pair<int64_t, double>, 2>;  // two positions, with their weights

  // The box's two edges on this axis are two numbers apart.
  std::vector<Sample> samples_of(const double* edges, int64_t bin, int64_t bins,
                                 int64_t size) const {
    constexpr double kMostSamples = 4096;
    const double length =
        std::max((edges[2] - edges[0]) * scale_, is_aligned_ ? -kMostSamples : 1) /
        static_cast<double>(bins);
    const double count = samples_ > 0 ? static_cast<double>(samples_) : std::ceil(length);
    require(count <= kMostSamples, "a bin takes more samples along an axis than the limit of ",
            kMostSamples);
    std::vector<Sample> all;
    for (int i = 0; i < count; ++i) {
      const double at = edges[0] * scale_ - (is_aligned_ ? 0.5 : 0) +
                        (static_cast<double>(bin) + (i + 0.5) / count) * length;
      Sample& sample = all.emplace_back();
      if (!(at >= -1 && at <= static_cast<double>(size))) continue;
      const double inside = std::clamp(at, 0.0, static_cast<double>(size - 1));
      const auto low = static_cast<int64_t>(inside);
      const double share = inside - static_cast<double>(low);
      sample = {{{low, 1 - share}, {std::min(low + 1, size - 1), share}}};
    }
    return all;
  }

  bool is_max_;
  bool is_aligned_;
  int64_t samples_;
  double scale_;
};

struct MaxRoiPool {
  explicit MaxRoiPool(const KernelSetup& setup) : scale(setup.real("spatial_scale")) {}

  void run(const RunContext& c) const {
    pool_regions(
        c, [&](int64_t region) { return c.in<double>(1)[5 * region]; },
        [&](const double* plane, int64_t region, const std::array<int64_t, 2>& bin) {
          const auto bound = [&](int axis, bool is_end) {
            const double* edges = c.in<double>(1) + 5 * region + 2 - axis;
            const float start = std::round(static_cast<float>(edges[0]) * scale);
            const float length =
                std::max(std::round(static_cast<float>(edges[2]) * scale) - start + 1, 1.0F) /
                static_cast<float>(c.output(0).dim(2 + axis));
            const auto index = static_cast<float>(bin[axis]);
            const float at =
                start + (is_end ? std::ceil((index + 1) * length) : std::floor(index * length));
            return std::clamp<int64_t>(cast_element<int64_t>(at), 0, c.input(0).dim(2 + axis));
          };
          std::optional<double> largest;
          for (int64_t row = bound(0, false), rows = bound(0, true); row < rows; ++row) {
            for (int64_t column = bound(1, false), columns = bound(1, true); column < columns;
                 ++column) {
              const double pixel = plane[row * c.input(0).dim(3) + column];
              largest = larger(largest.value_or(pixel), pixel);
            }
          }
          return largest.value_or(0);
        });
  }

  float scale;
};

Definition& define_region_pool(Registry& r, const char* name, const char* doc,
                               const char* regions) {
  return r.define(name, doc)
      .input("X", "N x C x H x W.")
      .input("regions", regions)
      .output("Y", "regions x C x the bins down x the bins across.")
      .exempt("nan", "a region with a NaN in it lies outside the image")
      .attribute("spatial_scale", 1.0, "From the regions' coordinates to pixels of X.");
}

}  // namespace

void add_roi_pooling(Registry& r) {
  define_region_pool(r, "RoIAlign@2", "Pools bilinear samples in a grid of bins over each region.",
                     "A row of left, top, right and bottom for each.")
      .input("images", "Which image each region is of.")
      .attribute("mode", "avg", "avg, or max for the largest weighted pixel of any sample.")
      .attribute("output_height", 1, "The bins down.")
      .attribute("output_width", 1, "The bins across.")
      .attribute("sampling_ratio", 0,
                 "The samples along each axis of a bin; by default about one for each pixel.")
      .attribute("aligned", 1,
                 "Pixel centres are at halves. Otherwise they are at whole numbers, and a region "
                 "covers at least one.")
      .expand(BilinearBins::expand)
      .infer([](const InferContext& c) {
        infer_regions(c, 4, {c.integer("output_height"), c.integer("output_width")});
        c.expect_count(2, c.shape(1)[0], "one for each region");
      });
  r.kernel<BilinearBins>("RoIAlign@2", {kFloat64, kFloat64, kIndex});

  define_region_pool(
      r, "MaxRoIPool@2",
      "The maximum of the whole pixels in each bin of each region; 0 if there are none.",
      "A row of image, left, top, right and bottom for each.")
      .required("pooled_shape", AttributeType::integers, "The bins down and across.")
      .expand(widen_to_float64)
      .infer([](const InferContext& c) { infer_regions(c, 5, Shape(c.integers("pooled_shape"))); });
  r.kernel<MaxRoiPool>("MaxRoIPool@2", {kFloat64});
}

}  // namespace opdock::vision
