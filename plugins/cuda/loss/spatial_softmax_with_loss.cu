// A thread takes one pixel through all classes, so neighbouring threads read neighbouring logits.
#include "loss/labels.hpp"
#include "loss/weighted_mean.hpp"
#include "opdock/cuda/divider.hpp"
#include "opdock/cuda/registry.hpp"

namespace opdock::cuda {
namespace {

class Pixels {
 public:
  Pixels(const RunContext& c, bool has_weights)
      : classes_(c.input(0).dim(1)),
        area_(c.input(0).shape().count(2)),
        labels_(checked_labels(c, index_list(c.input(1)), classes_, kIgnoredLabel)),
        weights_(c, has_weights) {}

  __host__ __device__ int64_t count() const { return labels_.count(); }

  // The offsets of the pixel's logits.
  __device__ StridedRange logits(int64_t pixel) const {
    const auto [image, place] = area_.divide(pixel);
    const int64_t size = classes_ * area_.divisor();
    return {image * size + place, (image + 1) * size, area_.divisor()};
  }
  // 0 if the label says to leave the pixel out, or is out of range.
  __device__ float weight(int64_t pixel, int64_t& label) const {
    return labels_.read(pixel, label) && label != kIgnoredLabel ? weights_[pixel] : 0;
  }
  __device__ float operator[](int64_t pixel) const {
    int64_t label = 0;
    return weight(pixel, label);
  }

 private:
  int64_t classes_;
  Divider area_;
  CheckedIndices labels_;
  Weights weights_;
};

template <class T>
__global__ void spatial_softmax_kernel(Pixels pixels, const T* __restrict__ x, T* __restrict__ p,
                                       WeightedMean mean) {
  WeightedSum total{};
  for (const int64_t pixel : grid_range(pixels.count())) {
    const StridedRange logits = pixels.logits(pixel);
    float peak = -INFINITY;
    for (const int64_t at : logits) peak = fmaxf(peak, widen(x[at]));
    float sum = 0;
    for (const int64_t at : logits) sum += expf(widen(x[at]) - peak);
    const float factor = 1 / sum;
    for (const int64_t at : logits) p[at] = narrow<T>(expf(widen(x[at]) - peak) * factor);
    int64_t label = 0;
    const double weight = pixels.weight(pixel, label);
    if (weight == 0) continue;
    total.losses += weight * (logf(sum) + (peak - widen(x[logits.first + label * logits.step])));
    total.weights += weight;
  }
  mean.collect(total);
}

template <class T>
__global__ void spatial_softmax_gradient_kernel(Pixels pixels, const T* p, const double* common,
                                                FloatList dloss, InPlaceGuard guard, T* dx) {
  if (guard.forbids_writing()) return;
  for (const int64_t pixel : grid_range(pixels.count())) {
    const StridedRange logits = pixels.logits(pixel);
    int64_t label = 0;
    const float factor = gradient_factor(*common * dloss[0], pixels.weight(pixel, label));
    int64_t k = 0;
    for (const int64_t at : logits) {
      const auto target = static_cast<float>(k++ == label);
      dx[at] = narrow<T>(factor == 0 ? 0 : (widen(p[at]) - target) * factor);  // p may be NaN
    }
  }
}

class SpatialSoftmaxWithLoss {
 public:
  explicit SpatialSoftmaxWithLoss(const KernelSetup& setup) : scale_(setup.real("scale")) {}

  void run(const RunContext& c) const {
    const Pixels pixels(c, c.input_count() == 3);
    const unsigned blocks = blocks_for(c, pixels.count());
    const WeightedMean mean(c, blocks, scale_, FloatList::of(c.output(1)));
    visit_floats(c.input(0).dtype(), [&]<class T>(T) {
      launch(c, spatial_softmax_kernel<T>, blocks, pixels, in<T>(c, 0), out<T>(c, 0), mean);
    });
    mean.finish(c);
  }

 private:
  float scale_;
};

class SpatialSoftmaxWithLossGradient {
 public:
  explicit SpatialSoftmaxWithLossGradient(const KernelSetup& setup) : scale_(setup.real("scale")) {}

  void run(const RunContext& c) const {
    const Pixels pixels(c, c.input_count() == 5);
    const double* common = queue_loss_factor(c, pixels, pixels.count(), scale_);
    const int last = c.input_count() - 1;
    // That sum has checked all labels.
    const InPlaceGuard guard(c, address_of(c.output(0)), address_of(c.input(2)),
                             address_of(c.input(3)));
    visit_floats(c.output(0).dtype(), [&]<class T>(T) {
      launch(c, spatial_softmax_gradient_kernel<T>, blocks_for(c, pixels.count()), pixels,
             in<T>(c, last - 1), common, FloatList::of(c.input(last)), guard, out<T>(c, 0));
    });
  }

 private:
  float scale_;
};

}  // namespace

void add_spatial_softmax_with_loss(Registry& r) {
  const std::vector<DTypes> dtypes{kFloats, kIndex, kFloats};
  add_kernel<SpatialSoftmaxWithLoss>(r, "SpatialSoftmaxWithLoss", dtypes).capturable();
  add_kernel<SpatialSoftmaxWithLossGradient>(r, "SpatialSoftmaxWithLossGradient", dtypes)
      .capturable();
}

}  // namespace opdock::cuda
