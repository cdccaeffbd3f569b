// Only float32: for float16 images the saved statistics are float16 too, which cuDNN does not take.
// What cuDNN calls the saved inverse variance is the operator's inverse deviation.
#include "conv/spatial_bn.hpp"

#include "compute/in_place.hpp"
#include "conv/engines.hpp"
#include "cudnn/layers.hpp"

namespace opdock::cuda {
namespace {

constexpr cudnnBatchNormMode_t kMode = Normalisation::kMode;

template <class Native>
class CudnnBatchNorm : Native {
 public:
  explicit CudnnBatchNorm(const KernelSetup& setup) : Native(setup) {
    if (overwrites_a_blob(setup)) decline("cuDNN would overwrite the blob after a bad index too");
    if (std::is_same_v<Native, SpatialBNGradient> && this->is_test)
      decline("cuDNN has no gradient for fixed statistics");
    if (!(this->epsilon >= CUDNN_BN_MIN_EPSILON)) decline("cuDNN takes no negative epsilon");
  }

  void run(const RunContext& c) {
    bool can_use = true;
    for (int i = 0; i < c.input_count(); ++i) can_use = can_use && can_address({c.input(i)});
    for (int i = 0; i < c.output_count(); ++i) can_use = can_use && can_address({c.output(i)});
    const Shape x = c.input(0).shape();
    const Normalisation* d =
        can_use ? cache_.find(x, {}, [&] { return Normalisation::describe(x, this->order); })
                : nullptr;
    if (d != nullptr && try_cudnn(c, *d, *this)) return;
    if (c.input(0).count() > 0)
      hand_over_.note(c, "cuDNN cannot normalise tensors of these sizes or addresses");
    Native::run(c);
  }

 private:
  // cuDNN would change the running statistics after a fault too, so it does not get them.
  static bool try_cudnn(const RunContext& c, const Normalisation& d, const SpatialBN& op) {
    const auto input = [&](int index) { return in<float>(c, index); };
    if (op.is_test) {
      return is_supported(
          cudnnBatchNormalizationForwardInference(
              cudnn_of(c), kMode, &kOne, &kZero, d.images, input(0), d.images, out<float>(c, 0),
              d.vector, input(1), input(2), input(3), input(4), op.epsilon),
          "normalise");
    }
    const bool has_run =
        is_supported(cudnnBatchNormalizationForwardTraining(
                         cudnn_of(c), kMode, &kOne, &kZero, d.images, input(0), d.images,
                         out<float>(c, 0), d.vector, input(1), input(2), 1, nullptr, nullptr,
                         op.epsilon, out<float>(c, 3), out<float>(c, 4)),
                     "normalise");
    if (has_run) op.update_running_statistics(c);
    return has_run;
  }

  // cuDNN does not promise to work in place.
  static bool try_cudnn(const RunContext& c, const Normalisation& d, const SpatialBNGradient& op) {
    const auto input = [&](int index) { return in<float>(c, index); };
    if (input(2) == out<float>(c, 0)) return false;
    return is_supported(cudnnBatchNormalizationBackward(
                            cudnn_of(c), kMode, &kOne, &kZero, &kOne, &kZero, d.images, input(0),
                            d.images, input(2), d.images, out<float>(c, 0), d.vector, input(1),
                            out<float>(c, 1), out<float>(c, 2), op.epsilon, input(3), input(4)),
                        "differentiate a normalisation");
  }

  HandOver hand_over_;
  ShapeCache<Normalisation> cache_;
};

}  // namespace

// Not by default, as cuDNN promises no accuracy where the mean is far larger than the spread.
void add_cudnn_spatial_bn(Registry& r) {
  add_to_engine<CudnnBatchNorm<SpatialBN>>(r, kCudnnOnRequest, "SpatialBN", {kFloat32});
  add_to_engine<CudnnBatchNorm<SpatialBNGradient>>(r, kCudnnOnRequest, "SpatialBNGradient",
                                                   {kFloat32});
}

}  // namespace opdock::cuda
