// The optimizers' arithmetic on one weight. Each formula is its settings, and a function `step` of
// the gradient, the weight and the state. It returns the outputs that are like the gradient.
#pragma once

#include <cuda_runtime.h>

#include "opdock/standard/mxnet_optimizer.hpp"
#include "opdock/standard/optimizer.hpp"

namespace opdock::cuda::formulas {

struct Steps {
  float first = 0;
  float second = 0;
};

// `Values` counts the numbers that `step` changes, and `StepCount` those that it returns.
template <class Settings, int Values, int StepCount = 0>
struct Formula : Settings {
  static constexpr int kValues = Values;
  static constexpr int kSteps = StepCount;
  static constexpr bool kHasPairedState = false;

  explicit Formula(const Node& node) : Settings(node) {}
  __device__ void start_iteration(int64_t /*iteration*/) {}
};

__device__ inline float moving_average(float decay, float old, float next) {
  return fmaf(decay, old, (1 - decay) * next);
}

__device__ inline float with_decay(float wd, float weight, float grad) {
  return wd == 0 ? grad : fmaf(wd, weight, grad);
}

// A negative bound is none, and a NaN stays.
__device__ inline float clipped(float x, float bound) {
  if (bound < 0) return x;
  return x > bound ? bound : (x < -bound ? -bound : x);
}

__device__ inline float momentum_step(const MomentumSettings& s, float grad, float& moment) {
  const float old = moment;
  moment = fmaf(s.momentum, old, s.rate * grad);
  return s.nesterov ? fmaf(-s.momentum, old, (1 + s.momentum) * moment) : moment;
}

struct MomentumStep : Formula<MomentumSettings, 1, 1> {
  using Formula::Formula;
  __device__ Steps step(float grad, float& moment) const {
    return {momentum_step(*this, grad, moment)};
  }
};

struct MomentumUpdate : Formula<MomentumSettings, 2, 1> {
  using Formula::Formula;
  __device__ Steps step(float grad, float& param, float& moment) const {
    const float change = momentum_step(*this, with_decay(wd, param, grad), moment);
    param -= change;
    return {change};
  }
};

struct Adagrad : Formula<AdagradSettings, 2, 2> {
  using Formula::Formula;
  __device__ Steps step(float grad, float& param, float& history) const {
    grad = with_decay(weight_decay, param, grad);
    history = fmaf(grad, grad, decay * history);
    const float effective_rate = rate / (sqrtf(history) + epsilon);
    // With an epsilon of 0, an element that has never had a gradient would become 0 / 0.
    const float change = grad == 0 ? 0 : effective_rate * grad;
    param += change;
    return {effective_rate, change};
  }
};

struct Adam : Formula<AdamSettings, 3, 1> {
  float log_beta1;
  float log_beta2;

  explicit Adam(const Node& node)
      : Formula(node),
        log_beta1(static_cast<float>(std::log(double{beta1}))),
        log_beta2(static_cast<float>(std::log(double{beta2}))) {
    if (beta1 < 0 || beta2 < 0) decline("a beta is negative");
  }

  // 1 - beta^t as -expm1(t log beta), which loses no digits in float32. Every thread computes it,
  // and most GPUs are slow at float64.
  __device__ void start_iteration(int64_t iteration) {
    const float t = static_cast<float>(iteration) + 1;
    const float root = sqrtf(-expm1f(t * log_beta2));
    correction = root / -expm1f(t * log_beta1);
    if (is_decoupled) floor = epsilon * root;
  }

  __device__ Steps step(float grad, float& param, float& m, float& v) const {
    grad = with_decay(wd, param, grad);
    m = moving_average(beta1, m, grad);
    v = moving_average(beta2, v, grad * grad);
    const float direction = with_decay(shrink, param, correction * m / (sqrtf(v) + floor));
    param = fmaf(rate, direction, param);
    return {direction};
  }
};

struct RmsProp : Formula<RmsPropSettings, 2, 1> {
  using Formula::Formula;
  __device__ Steps step(float grad, float& squares, float& moment) const {
    squares = moving_average(decay, squares, grad * grad);
    moment = fmaf(momentum, moment, rate * grad / sqrtf(squares + epsilon));
    return {moment};
  }
};

struct Adadelta : Formula<AdadeltaSettings, 3> {
  using Formula::Formula;
  __device__ Steps step(float grad, float& param, float& squares, float& deltas) const {
    grad = with_decay(wd, param, grad);
    squares = moving_average(decay, squares, grad * grad);
    const float delta = sqrtf((deltas + epsilon) / (squares + epsilon)) * grad;
    param = fmaf(rate, delta, param);
    deltas = moving_average(decay, deltas, delta * delta);
    return {};
  }
};

struct Leader {
  float rate;
  float beta;
  float l1;
  float l2;

  __device__ void follow(float grad, float& weight, float& z, float& n) const {
    const float old_root = sqrtf(n);
    n = fmaf(grad, grad, n);
    const float root = sqrtf(n);
    z = fmaf((old_root - root) / rate, weight, z + grad);
    weight = fabsf(z) <= l1 ? 0 : (copysignf(l1, z) - z) / ((beta + root) / rate + l2);
  }
};

struct Ftrl : Formula<FtrlSettings, 3> {
  static constexpr bool kHasPairedState = true;

  using Formula::Formula;
  __device__ Steps step(float grad, float& param, float& n, float& z) const {
    Leader{rate, beta, lambda1, lambda2}.follow(with_decay(wd, param, grad), param, z, n);
    return {};
  }
};

__device__ inline float prepared(const mxnet::Common& s, float grad) {
  return clipped(s.rescale_grad * grad, s.clip_gradient);
}

// MXNet's adaptive rules add the decay before they clip, and its SGD afterwards.
__device__ inline float prepared_with_decay(const mxnet::Common& s, float weight, float grad) {
  return clipped(with_decay(s.wd, weight, s.rescale_grad * grad), s.clip_gradient);
}

struct Sgd : Formula<mxnet::Common, 1> {
  using Formula::Formula;
  __device__ Steps step(float grad, float& weight) const {
    weight = fmaf(-rate, with_decay(wd, weight, prepared(*this, grad)), weight);
    return {};
  }
};

struct SgdMomentum : Formula<mxnet::SgdMomentum, 2> {
  using Formula::Formula;
  __device__ Steps step(float grad, float& weight, float& moment) const {
    moment = fmaf(momentum, moment, -rate * with_decay(wd, weight, prepared(*this, grad)));
    weight += moment;
    return {};
  }
};

struct MxnetAdam : Formula<mxnet::Adam, 3> {
  using Formula::Formula;
  __device__ Steps step(float grad, float& weight, float& mean, float& var) const {
    grad = prepared_with_decay(*this, weight, grad);
    mean = moving_average(beta1, mean, grad);
    var = moving_average(beta2, var, grad * grad);
    weight -= rate * mean / (sqrtf(var) + epsilon);
    return {};
  }
};

struct MxnetRmsProp : Formula<mxnet::RmsProp, 2> {
  using Formula::Formula;
  __device__ Steps step(float grad, float& weight, float& n) const {
    grad = prepared_with_decay(*this, weight, grad);
    n = moving_average(gamma1, n, grad * grad);
    weight = clipped(weight - rate * grad / sqrtf(n + epsilon), clip_weights);
    return {};
  }
};

struct CentredRmsProp : Formula<mxnet::CentredRmsProp, 4> {
  using Formula::Formula;
  __device__ Steps step(float grad, float& weight, float& n, float& mean, float& delta) const {
    grad = prepared_with_decay(*this, weight, grad);
    n = moving_average(gamma1, n, grad * grad);
    mean = moving_average(gamma1, mean, grad);
    delta = fmaf(gamma2, delta, -rate * grad / sqrtf(fmaf(-mean, mean, n) + epsilon));
    weight = clipped(weight + delta, clip_weights);
    return {};
  }
};

struct MxnetFtrl : Formula<mxnet::Ftrl, 3> {
  using Formula::Formula;
  __device__ Steps step(float grad, float& weight, float& z, float& n) const {
    Leader{rate, beta, lamda1, wd}.follow(prepared(*this, grad), weight, z, n);
    return {};
  }
};

struct Ftml : Formula<mxnet::Ftml, 4> {
  using Formula::Formula;
  __device__ Steps step(float grad, float& weight, float& d, float& v, float& z) const {
    grad = prepared_with_decay(*this, weight, grad);
    v = moving_average(beta2, v, grad * grad);
    const float next_d = correction1 / rate * (sqrtf(v / correction2) + epsilon);
    z = fmaf(-fmaf(-beta1, d, next_d), weight, moving_average(beta1, z, grad));
    d = next_d;
    weight = -z / d;
    return {};
  }
};

}  // namespace opdock::cuda::formulas
