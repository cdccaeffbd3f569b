#include "opdock/plugin.hpp"
#include "roi_sampling.hpp"

namespace opdock::vision {
namespace {

// Channels whose sums stay in registers. The fixed count lets the compiler use vectors.
constexpr int64_t kChannelBlock = 32;
constexpr int64_t kElementsPerPiece = 16384;

// Where the elements of a batch of images lie.
struct Strides {
  int64_t image;
  int64_t channel;
  int64_t row;
  int64_t column;

  static Strides of(const ImageShape& shape, Order order) {
    const int64_t pixels = shape.extent.count();
    const int64_t size = shape.channels * pixels;
    if (order == Order::nchw) return {size, pixels, shape.extent[1], 1};
    return {size, 1, shape.extent[1] * shape.channels, shape.channels};
  }
};

struct Bin {
  std::span<const Tap> rows;
  std::span<const Tap> columns;
};

// The regions of a run, and each worker's taps for the one that it is at.
class Sampler {
 public:
  Sampler(const RunContext& c, const RoiSettings& settings)
      : x(ImageShape::of(c.input(0).shape(), settings.order)),
        regions(c.input(1), x.batch),
        y(Strides::of({0, x.channels, {settings.bins_down, settings.bins_across}}, settings.order)),
        settings_(settings),
        rows_(c, settings, settings.bins_down, x.extent[0]),
        columns_(c, settings, settings.bins_across, x.extent[1]) {}

  // Calls visit(bin, offset of its first channel in Y).
  template <class Visit>
  void for_each_bin(int worker, int64_t region, const Visit& visit) const {
    const Box box = regions.box(region);
    rows_.sample(worker, box.top, box.bottom);
    columns_.sample(worker, box.left, box.right);
    for (int64_t i = 0; i < settings_.bins_down; ++i) {
      for (int64_t j = 0; j < settings_.bins_across; ++j) {
        visit(Bin{rows_.of(worker, i), columns_.of(worker, j)},
              region * y.image + i * y.row + j * y.column);
      }
    }
  }

  const ImageShape x;
  const Regions regions;
  const Strides y;

 private:
  const RoiSettings& settings_;
  AxisTaps rows_;
  AxisTaps columns_;
};

// Pools `Count` channels, which must be adjacent if they are several.
template <int64_t Count>
void pool(const Bin& bin, const float* x, const Strides& strides, float* y, int64_t y_stride) {
  std::array<float, Count> sums{};
  for (const Tap& row : bin.rows) {
    for (const Tap& column : bin.columns) {
      const float weight = row.weight * column.weight;
      const float* pixel = x + row.position * strides.row + column.position * strides.column;
#pragma GCC unroll 32
      for (int64_t k = 0; k < Count; ++k) sums[k] += weight * pixel[k];
    }
  }
  if (y_stride == 1) return void(std::ranges::copy(sums, y));
  for (int64_t k = 0; k < Count; ++k) y[k * y_stride] = sums[k];
}

const float* with_channels_last(const RunContext& c, const ImageShape& shape) {
  constexpr int64_t kStrip = 16;
  const int64_t pixels = shape.extent.count();
  const int64_t strips = ceil_div(pixels, kStrip);
  auto* turned = c.scratch<float>(c.input(0).count());
  const auto turn = [&](int64_t begin, int64_t end) {
    for (int64_t item = begin; item < end; ++item) {
      const int64_t image = item / strips * pixels * shape.channels;
      const int64_t first = item % strips * kStrip;
      const int64_t last = std::min(first + kStrip, pixels);
      for (int64_t k = 0; k < shape.channels; ++k) {
        const float* plane = c.in<float>(0) + image + k * pixels;
        for (int64_t i = first; i < last; ++i) turned[image + i * shape.channels + k] = plane[i];
      }
    }
  };
  c.parallel_for(shape.batch * strips, ceil_div(kElementsPerPiece / kStrip, shape.channels), turn);
  return turned;
}

// X, rois
struct RoIAlign : RoiSettings {
  using RoiSettings::RoiSettings;

  static Shape infer_output(const InferContext& c) {
    const RoiSettings settings(c);
    c.expect_rank(0, 4);
    Regions::expect(c, 1);
    const int64_t channels = ImageShape::of(c.shape(0), settings.order).channels;
    const ImageShape y{c.shape(1)[0], channels, {settings.bins_down, settings.bins_across}};
    return y.in(settings.order);
  }

  void run(const RunContext& c) const {
    const Sampler sampler(c, *this);
    const int64_t channels = sampler.x.channels;
    // A bin reads four pixels or more, so turning X round pays unless the bins are few.
    const bool turns = order == Order::nchw && channels >= kChannelBlock &&
                       c.output(0).count() >= c.input(0).count() / 4;
    const float* x = turns ? with_channels_last(c, sampler.x) : c.in<float>(0);
    const Strides from = Strides::of(sampler.x, turns ? Order::nhwc : order);
    const int64_t step = sampler.y.channel;
    float* y = c.out<float>(0);
    const auto pool_regions = [&](int64_t begin, int64_t end, int worker) {
      for (int64_t region = begin; region < end; ++region) {
        const float* image = x + sampler.regions.image(region) * from.image;
        sampler.for_each_bin(worker, region, [&](const Bin& bin, int64_t at) {
          if (from.channel != 1 || channels < kChannelBlock) {
            for (int64_t k = 0; k < channels; ++k) {
              pool<1>(bin, image + k * from.channel, from, y + at + k * step, step);
            }
            return;
          }
          // A last block that would not fit overlaps the one before it.
          for (int64_t next = 0; next < channels; next += kChannelBlock) {
            const int64_t k = std::min(next, channels - kChannelBlock);
            pool<kChannelBlock>(bin, image + k, from, y + at + k * step, step);
          }
        });
      }
    };
    c.parallel_for(sampler.regions.count(), ceil_div(kElementsPerPiece, sampler.y.image),
                   pool_regions);
  }
};

// X, rois, dY. Regions overlap, so threads take channels, and each adds the regions in their order.
struct RoIAlignGradient : RoiSettings {
  using RoiSettings::RoiSettings;

  void run(const RunContext& c) const {
    const int64_t count = c.output(0).count();
    if (c.input(2).count() == 0) return void(std::fill_n(c.out<float>(0), count, 0.0F));
    auto* dx = c.scratch<double>(count);  // any number of regions may share a pixel
    std::fill_n(dx, count, 0.0);
    const Sampler sampler(c, *this);
    const Strides to = Strides::of(sampler.x, order);
    const float* dy = c.in<float>(2);
    c.parallel_for(sampler.x.channels, kChannelBlock, [&](int64_t begin, int64_t end, int worker) {
      for (int64_t region = 0; region < sampler.regions.count(); ++region) {
        double* image = dx + sampler.regions.image(region) * to.image;
        sampler.for_each_bin(worker, region, [&](const Bin& bin, int64_t at) {
          for (const Tap& row : bin.rows) {
            for (const Tap& column : bin.columns) {
              const float weight = row.weight * column.weight;
              double* pixel = image + row.position * to.row + column.position * to.column;
              for (int64_t k = begin; k < end; ++k) {
                pixel[k * to.channel] += weight * dy[at + k * sampler.y.channel];
              }
            }
          }
        });
      }
    });
    std::transform(dx, dx + count, c.out<float>(0), [](double x) { return static_cast<float>(x); });
  }
};

}  // namespace

void add_roi_align(Registry& r) {
  r.define("RoIAlign", "Cuts each region into bins, and averages bilinear samples in each.")
      .input("X", "N x C x H x W, or channels last. Samples over a pixel outside it are 0.")
      .input("rois", "R x 4 (x1, y1, x2, y2), or R x 5 with the image's index first.")
      .output("Y", "R x C x pooled_h x pooled_w, or channels last.")
      .with(RoiSettings::declare)
      .exempt("nan", "a region with a NaN in it lies outside the image")
      .infer([](const InferContext& c) { c.output(0, c.dtype(0), RoIAlign::infer_output(c)); })
      .gradient([](const GradientContext& g) {
        g.emit("RoIAlignGradient", {g.input(0), g.input(1), g.output_gradient(0)},
               {g.input_gradient(0)});
      });
  r.kernel<RoIAlign>("RoIAlign", {kFloat32});

  r.define("RoIAlignGradient", "The gradient of RoIAlign.")
      .input("X", "As for the forward operator.", kShapeOnly)
      .input("rois", "As for the forward operator.")
      .input("dY", "The gradient of the result.")
      .output("dX", "The gradient of X.")
      .with(RoiSettings::declare)
      .infer([](const InferContext& c) {
        c.expect_shape(2, RoIAlign::infer_output(c));
        c.output_like(0, 0);
      });
  r.kernel<RoIAlignGradient>("RoIAlignGradient", {kFloat32});
}

}  // namespace opdock::vision
