#include <cmath>

#include "descriptors.hpp"

namespace {

using namespace opdock::emulator;
using Values = std::vector<double>;

bool is_valid(const DescribedArray& x, const DescribedArray& y, const DescribedArray& vector,
              double epsilon) {
  return x.is_like(y) && vector.rank == x.rank && vector.dtype == opdock::DType::float32 &&
         vector.sizes[1] == x.sizes[1] && vector.count() == x.sizes[1] &&
         epsilon >= CUDNN_BN_MIN_EPSILON;
}

double samples_in(const StridedArray& x) { return static_cast<double>(x.sizes[0] * x.count(2)); }

// Calls visit(position, channel).
template <class Visit>
void for_each_element(const StridedArray& x, const Visit& visit) {
  const int64_t pixels = x.count(2);
  for (int64_t i = 0, count = x.count(); i < count; ++i) visit(i, i / pixels % x.sizes[1]);
}

Values inverse_deviations(Values variances, double epsilon) {
  for (double& value : variances) value = 1 / std::sqrt(value + epsilon);
  return variances;
}

Values standardised(const StridedArray& x, const Values& means, const Values& inverses) {
  Values values = x.read();
  for_each_element(x,
                   [&](int64_t i, int64_t k) { values[i] = (values[i] - means[k]) * inverses[k]; });
  return values;
}

struct Forward {
  StridedArray x;
  StridedArray y;
  StridedArray scale;
  StridedArray bias;
  Blend blend;

  void run(const Values& means, const Values& inverses) const {
    const Values scales = scale.read();
    const Values biases = bias.read();
    Values values = standardised(x, means, inverses);
    for_each_element(x,
                     [&](int64_t i, int64_t k) { values[i] = values[i] * scales[k] + biases[k]; });
    y.write(values, blend);
  }
};

}  // namespace

cudnnStatus_t cudnnBatchNormalizationForwardInference(
    cudnnHandle_t handle, cudnnBatchNormMode_t /*mode*/, const void* alpha, const void* beta,
    cudnnTensorDescriptor_t x_desc, const void* x, cudnnTensorDescriptor_t y_desc, void* y,
    cudnnTensorDescriptor_t vector_desc, const void* scale, const void* bias, const void* mean,
    const void* variance, double epsilon) {
  if (!is_valid(*x_desc, *y_desc, *vector_desc, epsilon)) return CUDNN_STATUS_BAD_PARAM;
  if (x_desc->sizes[0] > 65535) return CUDNN_STATUS_NOT_SUPPORTED;
  const Forward f{x_desc->at(x), y_desc->at(y), vector_desc->at(scale), vector_desc->at(bias),
                  Blend::of(alpha, beta)};
  const StridedArray means = vector_desc->at(mean);
  const StridedArray variances = vector_desc->at(variance);
  return queue_work(handle, {f.x, f.y, f.scale, f.bias, means, variances},
                    [=] { f.run(means.read(), inverse_deviations(variances.read(), epsilon)); });
}

cudnnStatus_t cudnnBatchNormalizationForwardTraining(
    cudnnHandle_t handle, cudnnBatchNormMode_t /*mode*/, const void* alpha, const void* beta,
    cudnnTensorDescriptor_t x_desc, const void* x, cudnnTensorDescriptor_t y_desc, void* y,
    cudnnTensorDescriptor_t vector_desc, const void* scale, const void* bias, double /*share*/,
    void* running_mean, void* running_variance, double epsilon, void* saved_mean,
    void* saved_inverse) {
  if (!is_valid(*x_desc, *y_desc, *vector_desc, epsilon) || running_mean != nullptr ||
      running_variance != nullptr) {
    return CUDNN_STATUS_BAD_PARAM;
  }
  const Forward f{x_desc->at(x), y_desc->at(y), vector_desc->at(scale), vector_desc->at(bias),
                  Blend::of(alpha, beta)};
  const StridedArray mean = vector_desc->at(saved_mean);
  const StridedArray inverse = vector_desc->at(saved_inverse);
  return queue_work(handle, {f.x, f.y, f.scale, f.bias, mean, inverse}, [=] {
    const Values values = f.x.read();
    const double n = samples_in(f.x);
    Values means(mean.count());
    Values variances(mean.count());
    for_each_element(f.x, [&](int64_t i, int64_t k) { means[k] += values[i] / n; });
    for_each_element(f.x, [&](int64_t i, int64_t k) {
      variances[k] += (values[i] - means[k]) * (values[i] - means[k]) / n;
    });
    const Values inverses = inverse_deviations(variances, epsilon);
    f.run(means, inverses);
    mean.write(means);
    inverse.write(inverses);
  });
}

cudnnStatus_t cudnnBatchNormalizationBackward(
    cudnnHandle_t handle, cudnnBatchNormMode_t /*mode*/, const void* data_alpha,
    const void* data_beta, const void* vector_alpha, const void* vector_beta,
    cudnnTensorDescriptor_t x_desc, const void* x, cudnnTensorDescriptor_t dy_desc, const void* dy,
    cudnnTensorDescriptor_t dx_desc, void* dx, cudnnTensorDescriptor_t vector_desc,
    const void* scale, void* dscale, void* dbias, double epsilon, const void* saved_mean,
    const void* saved_inverse) {
  // cuDNN does not promise that this works in place.
  if (!is_valid(*x_desc, *dx_desc, *vector_desc, epsilon) || !x_desc->is_like(*dy_desc) ||
      dx == dy) {
    return CUDNN_STATUS_BAD_PARAM;
  }
  const StridedArray input = x_desc->at(x);
  const StridedArray seeds = dy_desc->at(dy);
  const StridedArray output = dx_desc->at(dx);
  const StridedArray v = *vector_desc;
  const Blend data_blend = Blend::of(data_alpha, data_beta);
  const Blend vector_blend = Blend::of(vector_alpha, vector_beta);
  const auto work = [=] {
    const Values scales = v.at(scale).read();
    const Values inverses = v.at(saved_inverse).read();
    const Values standard = standardised(input, v.at(saved_mean).read(), inverses);
    Values slopes = seeds.read();
    Values dscales(v.count());
    Values dbiases(v.count());
    for_each_element(input, [&](int64_t i, int64_t k) {
      dscales[k] += slopes[i] * standard[i];
      dbiases[k] += slopes[i];
    });
    const double n = samples_in(input);
    for_each_element(input, [&](int64_t i, int64_t k) {
      slopes[i] =
          scales[k] * inverses[k] * (slopes[i] - (dbiases[k] + standard[i] * dscales[k]) / n);
    });
    output.write(slopes, data_blend);
    v.at(dscale).write(dscales, vector_blend);
    v.at(dbias).write(dbiases, vector_blend);
  };
  return queue_work(handle,
                    {input, seeds, output, v.at(scale), v.at(dscale), v.at(dbias), v.at(saved_mean),
                     v.at(saved_inverse)},
                    work);
}
