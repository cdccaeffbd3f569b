// The second version of RoIAlign, and MaxRoIPool.
#include <cmath>

#include "opdock/plugin.hpp"
#include "opdock/standard/backward.hpp"

namespace opdock::vision {
namespace {

// The pixels of a plane that make a bin's value, with their weights.
using BinTerms = std::vector<std::pair<int64_t, double>>;
using BinPlace = std::array<int64_t, 2>;

// Leaves the largest term alone. NaN wins.
void keep_largest(const double* plane, BinTerms& terms) {
  const auto value = [&](const auto& term) { return term.second * plane[term.first]; };
  for (const auto& term : terms) {
    if (std::isnan(value(term)) || value(term) > value(terms.front())) terms.front() = term;
  }
  terms.resize(std::min<size_t>(terms.size(), 1));
}

// Backwards, the last input is the result's gradient. Regions then overlap, so one worker takes
// all.
template <class Bins, bool IsBackward>
struct RegionPool : Bins {
  using Bins::Bins;

  void run(const RunContext& c) const {
    const Shape x = c.input(0).shape();
    const Shape y = IsBackward ? c.input(c.input_count() - 1).shape() : c.output(0).shape();
    double* results = c.out<double>(0);
    std::fill_n(results, c.output(0).count(), 0.0);
    c.parallel_for(
        y[0], IsBackward ? std::max<int64_t>(y[0], 1) : 1, [&](int64_t region, int64_t end) {
          for (BinTerms terms; region < end; ++region) {
            const double image = Bins::image_of(c, region);
            require(image >= 0 && image < static_cast<double>(x[0]), "region ", region,
                    " is of the image ", image, ", and there are ", x[0]);
            for (int64_t at = 0, bins = y.count(2); at < y[1] * bins; ++at) {
              const int64_t start =
                  static_cast<int64_t>(image) * x.count(1) + at / bins * x.count(2);
              const int64_t own = region * y[1] * bins + at;
              terms.clear();
              this->find_terms(c, c.in<double>(0) + start, region, {at % bins / y[3], at % y[3]},
                               {y[2], y[3]}, terms);
              for (const auto& [place, weight] : terms) {
                IsBackward
                    ? results[start + place] += weight * c.in<double>(c.input_count() - 1)[own]
                    : results[own] += weight * c.in<double>(0)[start + place];
              }
            }
          }
        });
  }
};

template <bool IsBackward>
void infer_regions(const InferContext& c, int64_t box_size, const Shape& bins) {
  c.expect_rank(0, 4);
  c.expect_shape(1, {kUnknown, box_size});
  require(bins.rank() == 2 && c.shape(0).count(2) != 0,
          "it needs two numbers of bins, and images that are not empty");
  const Shape y = Shape{c.shape(1)[0], c.shape(0)[1]}.append(given_shape(bins));
  if (IsBackward) c.expect_shape(c.input_count() - 1, y);
  c.output(0, c.dtype(0), IsBackward ? c.shape(0) : y);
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

  static double image_of(const RunContext& c, int64_t region) {
    return static_cast<double>(c.input(2).integer(region));
  }

  void find_terms(const RunContext& c, const double* plane, int64_t region, const BinPlace& bin,
                  const BinPlace& bins, BinTerms& terms) const {
    const auto samples = [&](int axis) {
      return samples_of(c.in<double>(1) + 4 * region + 1 - axis, bin[axis], bins[axis],
                        c.input(0).dim(2 + axis));
    };
    const std::vector<Sample> rows = samples(0);
    const std::vector<Sample> columns = samples(1);
    const double share = is_max_ ? 1 : 1 / static_cast<double>(rows.size() * columns.size());
    for (const Sample& row : rows) {
      for (const Sample& column : columns) {
        for (int corner = 0; corner < 4; ++corner)
          terms.emplace_back(row[corner / 2].first * c.input(0).dim(3) + column[corner % 2].first,
                             share * row[corner / 2].second * column[corner % 2].second);
      }
      if (is_max_) keep_largest(plane, terms);
    }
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

  static double image_of(const RunContext& c, int64_t region) {
    return c.in<double>(1)[5 * region];
  }

  void find_terms(const RunContext& c, const double* plane, int64_t region, const BinPlace& bin,
                  const BinPlace& bins, BinTerms& terms) const {
    const auto bound = [&](int axis, bool is_end) {
      const double* edges = c.in<double>(1) + 5 * region + 2 - axis;
      const float start = std::round(static_cast<float>(edges[0]) * scale);
      const float length =
          std::max(std::round(static_cast<float>(edges[2]) * scale) - start + 1, 1.0F) /
          static_cast<float>(bins[axis]);
      const auto index = static_cast<float>(bin[axis]);
      const float at =
          start + (is_end ? std::ceil((index + 1) * length) : std::floor(index * length));
      return std::clamp<int64_t>(cast_element<int64_t>(at), 0, c.input(0).dim(2 + axis));
    };
    for (int64_t row = bound(0, false), rows = bound(0, true); row < rows; ++row) {
      for (int64_t column = bound(1, false), columns = bound(1, true); column < columns; ++column)
        terms.emplace_back(row * c.input(0).dim(3) + column, 1);
    }
    keep_largest(plane, terms);
  }

  float scale;
};

// The regions are constants.
void differentiate_region_pool(const Backward& b) {
  const auto wide = [&](const char* blob) { return converted(b, blob, DType::float64); };
  const bool is_align = b.is_given(2);
  Names inputs{wide(b.x()), wide(b.x(1)), wide(b.dy())};
  if (is_align) inputs.insert(inputs.begin() + 2, b.x(2));
  b.give(0, b.cast(b.emit(is_align ? "RoIAlignBackward@2" : "MaxRoIPoolBackward@2", inputs, 1, {},
                          true)
                       .front()));
}

template <bool IsBackward>
Definition& define_region_pool(Registry& r, const char* name, const char* doc,
                               const char* regions) {
  Definition& definition =
      r.define(name, IsBackward ? "The gradient of that pool's images, in float64." : doc)
          .input("X", "N x C x H x W.")
          .input("regions", regions)
          .output(IsBackward ? "dX" : "Y", IsBackward
                                               ? "The gradient of X."
                                               : "regions x C x the bins down x the bins across.")
          .exempt("nan", "a region with a NaN in it lies outside the image")
          .attribute("spatial_scale", 1.0, "From the regions' coordinates to pixels of X.");
  return IsBackward ? definition
                    : definition.gradient(backward<differentiate_region_pool>, inputs_at({0}));
}

template <bool IsBackward>
void add_region_pools(Registry& r, const char* align_name, const char* pool_name) {
  Definition& align =
      define_region_pool<IsBackward>(r, align_name,
                                     "Pools bilinear samples in a grid of bins over each region.",
                                     "A row of left, top, right and bottom for each.")
          .input("images", "Which image each region is of.")
          .attribute("mode", "avg", "avg, or max for the largest weighted pixel of any sample.")
          .attribute("output_height", 1, "The bins down.")
          .attribute("output_width", 1, "The bins across.")
          .attribute("sampling_ratio", 0,
                     "The samples along each axis of a bin; by default about one for each pixel.")
          .attribute(
              "aligned", 1,
              "Pixel centres are at halves. Otherwise they are at whole numbers, and a region "
              "covers at least one.")
          .infer([](const InferContext& c) {
            infer_regions<IsBackward>(c, 4,
                                      {c.integer("output_height"), c.integer("output_width")});
            c.expect_count(2, c.shape(1)[0], "one for each region");
          });
  r.kernel<RegionPool<BilinearBins, IsBackward>>(align_name,
                                                 {kFloat64, kFloat64, kIndex, kFloat64});

  Definition& pool =
      define_region_pool<IsBackward>(
          r, pool_name,
          "The maximum of the whole pixels in each bin of each region; 0 if there are none.",
          "A row of image, left, top, right and bottom for each.")
          .required("pooled_shape", AttributeType::integers, "The bins down and across.")
          .infer([](const InferContext& c) {
            infer_regions<IsBackward>(c, 5, Shape(c.integers("pooled_shape")));
          });
  r.kernel<RegionPool<MaxRoiPool, IsBackward>>(pool_name, {kFloat64});

  if (IsBackward) {
    for (Definition* definition : {&align, &pool})
      definition->input("dY", "The gradient of the result.");
  } else {
    align.expand(BilinearBins::expand);
    pool.expand(widen_to_float64);
  }
}

}  // namespace

void add_roi_pooling(Registry& r) {
  add_region_pools<false>(r, "RoIAlign@2", "MaxRoIPool@2");
  add_region_pools<true>(r, "RoIAlignBackward@2", "MaxRoIPoolBackward@2");
}

}  // namespace opdock::vision
