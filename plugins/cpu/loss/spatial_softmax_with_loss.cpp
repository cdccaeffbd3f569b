#include <cmath>

#include "compute/indices.hpp"
#include "compute/parallel.hpp"
#include "loss/weighted_loss.hpp"
#include "simd/activations.hpp"
#include "simd/arithmetic.hpp"

namespace opdock::cpu {
namespace {

constexpr int64_t kBlock = 512;  // pixels that are handled together, one vector lane each

void expect_pixel_labels(const InferContext& c, bool has_weights) {
  c.expect_rank(0, 4);
  const Shape pixels = c.shape(0).without(1);
  require(c.shape(0)[1] != 0, "the logits ", c.shape(0), " have no classes");
  c.expect_shape(1, c.input(1).rank() == 4 ? c.shape(0).with(1, 1) : pixels);
  if (has_weights) c.expect_count(2, pixels.count(), "one weight for each pixel");
}

// The labels and weights of one run, checked.
struct PixelTargets {
  int64_t classes;
  int64_t area;
  int64_t blocks_per_image;
  int64_t blocks;
  IndexList labels;
  const float* weights;
  double factor;

  PixelTargets(const RunContext& c, bool has_weights, float scale)
      : classes(c.input(0).dim(1)),
        area(c.input(0).shape().count(2)),
        blocks_per_image(ceil_div(area, kBlock)),
        blocks(c.input(0).dim(0) * blocks_per_image),
        labels(checked_indices(c.input(1), classes, "label", kIgnoredLabel)),
        weights(has_weights ? c.in<float>(2) : nullptr) {
    double divisor = 0;
    for (int64_t pixel = 0; pixel < labels.count; ++pixel) divisor += weight(pixel);
    factor = loss_factor(scale, divisor);
  }

  float weight(int64_t pixel) const {
    if (labels[pixel] == kIgnoredLabel) return 0;
    return weights == nullptr ? 1 : weights[pixel];
  }

  struct Block {
    int64_t pixel;   // the first, counted over the batch
    int64_t offset;  // of its logit for class 0
    int64_t size;
  };
  Block block(int64_t index) const {
    const int64_t image = index / blocks_per_image;
    const int64_t start = index % blocks_per_image * kBlock;
    return {image * area + start, image * classes * area + start, std::min(kBlock, area - start)};
  }
};

class SpatialSoftmaxWithLoss {
 public:
  explicit SpatialSoftmaxWithLoss(const KernelSetup& setup) : scale_(setup.real("scale")) {}

  void run(const RunContext& c) const {
    const PixelTargets t(c, c.input_count() == 3, scale_);
    const double sum = parallel_sum(c, t.blocks, 1, [&](int64_t index, int64_t) {
      const PixelTargets::Block block = t.block(index);
      return run_block(t, block, c.in<float>(0) + block.offset, c.out<float>(0) + block.offset);
    });
    *c.out<float>(1) = static_cast<float>(t.factor == 0 ? 0 : sum * t.factor);
  }

 private:
  static double run_block(const PixelTargets& t, const PixelTargets::Block& block, const float* x,
                          float* p) {
    const ArithmeticLoops& loops = arithmetic_loops();
    float peaks[kBlock];
    float sums[kBlock] = {};
    std::copy_n(x, block.size, peaks);
    for (int64_t k = 1; k < t.classes; ++k) {
      map(loops.maximum, {}, {peaks, x + k * t.area}, {peaks}, block.size);
    }
    for (int64_t k = 0; k < t.classes; ++k) {
      float* plane = p + k * t.area;
      map(loops.subtract.both, {}, {x + k * t.area, peaks}, {plane}, block.size);
      map(activation_loops().exp, {}, {plane}, {plane}, block.size);
      map(loops.add.both, {}, {sums, plane}, {sums}, block.size);
    }
    for (int64_t k = 0; k < t.classes; ++k) {
      map(loops.divide.both, {}, {p + k * t.area, sums}, {p + k * t.area}, block.size);
    }
    map(activation_loops().log, {}, {sums}, {sums}, block.size);
    double loss = 0;
    for (int64_t i = 0; i < block.size; ++i) {
      const double weight = t.weight(block.pixel + i);
      if (weight != 0) {
        loss += weight * (sums[i] + (peaks[i] - x[t.labels[block.pixel + i] * t.area + i]));
      }
    }
    return loss;
  }

  float scale_;
};

class SpatialSoftmaxWithLossGradient {
 public:
  explicit SpatialSoftmaxWithLossGradient(const KernelSetup& setup) : scale_(setup.real("scale")) {}

  void run(const RunContext& c) const {
    const PixelTargets t(c, c.input_count() == 5, scale_);
    const double common = t.factor * *c.in<float>(c.input_count() - 1);
    for_each_row(c, t.blocks, kBlock * t.classes, [&](int64_t index) {
      const PixelTargets::Block block = t.block(index);
      const float* p = c.in<float>(c.input_count() - 2) + block.offset;
      float* dx = c.out<float>(0) + block.offset;
      float factors[kBlock];
      for (int64_t i = 0; i < block.size; ++i) {
        factors[i] = gradient_factor(common, t.weight(block.pixel + i));
      }
      for (int64_t k = 0; k < t.classes; ++k) {
        map(arithmetic_loops().multiply.both, {}, {p + k * t.area, factors}, {dx + k * t.area},
            block.size);
      }
      for (int64_t i = 0; i < block.size; ++i) {
        if (factors[i] != 0) {
          dx[t.labels[block.pixel + i] * t.area + i] -= factors[i];
        } else {
          for (int64_t k = 0; k < t.classes; ++k) dx[k * t.area + i] = 0;  // P may be NaN there
        }
      }
    });
  }

 private:
  float scale_;
};

}  // namespace

void add_spatial_softmax_with_loss(Registry& r) {
  r.define("SpatialSoftmaxWithLoss",
           "Softmax over the channels of each pixel, and the weighted mean of the pixels' cross "
           "entropy.")
      .input("X", "Logits, N x C x H x W.")
      .input("label", "N x H x W. A pixel labelled -1 is left out.")
      .input("weights", "One for each pixel.", kOptional)
      .output("P", "Probabilities.")
      .output("loss", "A scalar.")
      .with(declare_scale)
      .infer([](const InferContext& c) {
        expect_pixel_labels(c, c.input_count() == 3);
        c.output_like(0, 0);
        c.output(1, c.dtype(0), {});
      })
      .gradient(emit_loss_gradient);
  r.kernel<SpatialSoftmaxWithLoss>("SpatialSoftmaxWithLoss", {kFloat32, kIndex, kFloat32});

  define_loss_gradient(r, "SpatialSoftmaxWithLossGradient")
      .with(declare_scale)
      .infer([](const InferContext& c) {
        expect_pixel_labels(c, c.input_count() == 5);
        infer_loss_gradient(c);
      });
  r.kernel<SpatialSoftmaxWithLossGradient>("SpatialSoftmaxWithLossGradient",
                                           {kFloat32, kIndex, kFloat32});
}

}  // namespace opdock::cpu
