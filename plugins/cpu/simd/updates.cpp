#include "simd/updates.hpp"

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/updates.cpp"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {
namespace {

// decay * old + (1 - decay) * next
HWY_INLINE V moving_average(float decay, V old, V next) {
  return hn::MulAdd(splat(decay), old, splat(1 - decay) * next);
}

HWY_INLINE V with_decay(float wd, V param, V grad) {
  return wd == 0 ? grad : hn::MulAdd(splat(wd), param, grad);
}

HWY_INLINE Vectors<2> momentum_step(const MomentumSettings& s, V grad, V moment) {
  const V next = hn::MulAdd(splat(s.momentum), moment, splat(s.rate) * grad);
  return {
      s.nesterov ? hn::NegMulAdd(splat(s.momentum), moment, splat(1 + s.momentum) * next) : next,
      next};
}

HWY_INLINE Vectors<3> momentum_update(const MomentumSettings& s, V grad, V moment, V param) {
  const Vectors<2> result = momentum_step(s, with_decay(s.wd, param, grad), moment);
  return {result.of[0], result.of[1], param - result.of[0]};
}

HWY_INLINE Vectors<4> adagrad(const AdagradSettings& s, V param, V history, V grad) {
  grad = with_decay(s.weight_decay, param, grad);
  history = hn::MulAdd(grad, grad, splat(s.decay) * history);
  const V rate = splat(s.rate) / (hn::Sqrt(history) + splat(s.epsilon));
  // With an epsilon of 0, an element that has never had a gradient would become 0 / 0.
  const V step = hn::IfThenZeroElse(grad == zeros(), rate * grad);
  return {param + step, history, rate, step};
}

// The operands are param, one number of history for each row, and grad.
void row_wise_adagrad_rows(const AdagradSettings& shared, const float* const* in, float* const* out,
                           const ScatteredRows& scattered) {
  const AdagradSettings s = shared;
  const ScatteredRows rows = scattered;
  const double row_share = 1 / static_cast<double>(rows.width);
  const auto row_at = [&](int64_t at) {
    return static_cast<int64_t>(static_cast<double>(at) * row_share + 0.5);  // NOLINT: at >= 0
  };
  float squares = 0;
  for (int64_t i = 0; i < rows.count; ++i) {
    const int64_t coming = rows.weights_at[HWY_MIN(i + kRowsAhead, rows.count - 1)];
    prefetch_row(in[0] + coming, rows.width * static_cast<int64_t>(sizeof(float)));
    prefetch_line(in[1] + row_at(coming));
    const float* param = in[0] + rows.weights_at[i];
    const float* gradient = rows.gradient + rows.gradient_at[i];
    const auto grad_at = [&](int64_t at, auto lanes) HWY_ATTR {
      return with_decay(s.weight_decay, lanes.read(param + at), lanes.read(gradient + at));
    };
    // The entries of a bag share their gradient.
    if (i == 0 || rows.gradient_at[i] != rows.gradient_at[i - 1] || s.weight_decay != 0) {
      V sums = zeros();
      for_each_vector(rows.width, [&](int64_t at, auto lanes) HWY_ATTR {
        sums = hn::MulAdd(grad_at(at, lanes), grad_at(at, lanes), sums);
      });
      squares = total(sums) / static_cast<float>(rows.width);
    }
    const int64_t row = row_at(rows.weights_at[i]);
    const float history = out[1][row] = in[1][row] + squares;
    const V rate = splat(squares == 0 ? 0 : s.rate / (std::sqrt(history) + s.epsilon));
    float* target = out[0] + rows.weights_at[i];
    for_each_vector(rows.width, [&](int64_t at, auto lanes) HWY_ATTR {
      lanes.write(hn::MulAdd(rate, grad_at(at, lanes), lanes.read(param + at)), target + at);
    });
  }
}

void row_wise_adagrad(const AdagradSettings& s, const float* const* in, float* const* out,
                      int64_t width) {
  const int64_t start = 0;
  row_wise_adagrad_rows(s, in, out, {1, width, &start, in[2], &start});
}

HWY_INLINE Vectors<4> adam(const AdamSettings& s, V param, V m, V v, V grad) {
  grad = with_decay(s.wd, param, grad);
  m = moving_average(s.beta1, m, grad);
  v = moving_average(s.beta2, v, grad * grad);
  const V direction =
      with_decay(s.shrink, param, splat(s.correction) * m / (hn::Sqrt(v) + splat(s.floor)));
  return {hn::MulAdd(splat(s.rate), direction, param), m, v, direction};
}

HWY_INLINE Vectors<3> rms_prop(const RmsPropSettings& s, V grad, V squares, V moment) {
  squares = moving_average(s.decay, squares, grad * grad);
  moment = hn::MulAdd(splat(s.momentum), moment,
                      splat(s.rate) * grad / hn::Sqrt(squares + splat(s.epsilon)));
  return {moment, squares, moment};
}

HWY_INLINE Vectors<3> adadelta(const AdadeltaSettings& s, V param, V squares, V deltas, V grad) {
  grad = with_decay(s.wd, param, grad);
  squares = moving_average(s.decay, squares, grad * grad);
  const V delta = hn::Sqrt((deltas + splat(s.epsilon)) / (squares + splat(s.epsilon))) * grad;
  return {hn::MulAdd(splat(s.rate), delta, param), squares,
          moving_average(s.decay, deltas, delta * delta)};
}

struct FtrlTerms {
  float rate;
  float beta;
  float l1;
  float l2;
};

// Gives the weight, z and n.
HWY_INLINE Vectors<3> follow_leader(const FtrlTerms& s, V param, V grad, V z, V n) {
  const V next_n = hn::MulAdd(grad, grad, n);
  const V root = hn::Sqrt(next_n);
  z = z + grad - (root - hn::Sqrt(n)) / splat(s.rate) * param;
  const V shrunk = hn::CopySign(splat(s.l1), z) - z;
  const V weight = shrunk / ((splat(s.beta) + root) / splat(s.rate) + splat(s.l2));
  return {hn::IfThenZeroElse(hn::Abs(z) <= splat(s.l1), weight), z, next_n};
}

HWY_INLINE Vectors<3> ftrl_rule(const FtrlSettings& s, V param, V n, V z, V grad) {
  return follow_leader({s.rate, s.beta, s.lambda1, s.lambda2}, param, with_decay(s.wd, param, grad),
                       z, n);
}

// Takes n and z apart in a small buffer, for the rule above.
void ftrl(const FtrlSettings& settings, const float* const* in, float* const* out, int64_t count) {
  constexpr int64_t kBlock = 256;
  float n[kBlock];
  float z[kBlock];
  for (int64_t start = 0; start < count; start += kBlock) {
    const int64_t size = HWY_MIN(kBlock, count - start);
    for (int64_t i = 0; i < size; ++i) {
      n[i] = in[1][2 * (start + i)];
      z[i] = in[1][2 * (start + i) + 1];
    }
    const float* inputs[] = {in[0] + start, n, z, in[2] + start};
    float* outputs[] = {out[0] + start, z, n};
    kMap<ftrl_rule>(settings, inputs, outputs, size);
    for (int64_t i = 0; i < size; ++i) {
      out[1][2 * (start + i)] = n[i];
      out[1][2 * (start + i) + 1] = z[i];
    }
  }
}

// A negative bound is none.
HWY_INLINE V clipped(V x, float bound) {
  if (bound < 0) return x;
  return hn::IfThenElse(x > splat(bound), splat(bound),
                        hn::IfThenElse(x < splat(-bound), splat(-bound), x));
}

HWY_INLINE V prepared(const mxnet::Common& s, V grad) {
  return clipped(splat(s.rescale_grad) * grad, s.clip_gradient);
}

// Unlike SGD, the adaptive rules clip the gradient with its decay.
HWY_INLINE V prepared_with_decay(const mxnet::Common& s, V weight, V grad) {
  return clipped(with_decay(s.wd, weight, splat(s.rescale_grad) * grad), s.clip_gradient);
}

HWY_INLINE V descent(const mxnet::Common& s, V weight, V grad) {
  return splat(-s.rate) * with_decay(s.wd, weight, prepared(s, grad));
}

HWY_INLINE V sgd(const mxnet::Common& s, V weight, V grad) {
  return weight + descent(s, weight, grad);
}

HWY_INLINE Vectors<2> sgd_momentum(const mxnet::SgdMomentum& s, V weight, V grad, V moment) {
  moment = hn::MulAdd(splat(s.momentum), moment, descent(s, weight, grad));
  return {weight + moment, moment};
}

HWY_INLINE V master_sgd(const mxnet::Common& s, V grad, V weight) { return sgd(s, weight, grad); }

HWY_INLINE Vectors<2> master_sgd_momentum(const mxnet::SgdMomentum& s, V grad, V moment, V weight) {
  const Vectors<2> result = sgd_momentum(s, weight, grad, moment);
  return {result.of[1], result.of[0]};
}

HWY_INLINE Vectors<3> mxnet_adam(const mxnet::Adam& s, V weight, V grad, V mean, V var) {
  grad = prepared_with_decay(s, weight, grad);
  mean = moving_average(s.beta1, mean, grad);
  var = moving_average(s.beta2, var, grad * grad);
  return {weight - splat(s.rate) * mean / (hn::Sqrt(var) + splat(s.epsilon)), mean, var};
}

HWY_INLINE Vectors<2> mxnet_rms_prop(const mxnet::RmsProp& s, V weight, V grad, V n) {
  grad = prepared_with_decay(s, weight, grad);
  n = moving_average(s.gamma1, n, grad * grad);
  return {clipped(weight - splat(s.rate) * grad / hn::Sqrt(n + splat(s.epsilon)), s.clip_weights),
          n};
}

HWY_INLINE Vectors<4> centred_rms_prop(const mxnet::CentredRmsProp& s, V weight, V grad, V n,
                                       V mean, V delta) {
  grad = prepared_with_decay(s, weight, grad);
  n = moving_average(s.gamma1, n, grad * grad);
  mean = moving_average(s.gamma1, mean, grad);
  const V deviation = hn::Sqrt(hn::NegMulAdd(mean, mean, n) + splat(s.epsilon));
  delta = splat(s.gamma2) * delta - splat(s.rate) * grad / deviation;
  return {clipped(weight + delta, s.clip_weights), n, mean, delta};
}

HWY_INLINE Vectors<3> mxnet_ftrl(const mxnet::Ftrl& s, V weight, V grad, V z, V n) {
  return follow_leader({s.rate, s.beta, s.lamda1, s.wd}, weight, prepared(s, grad), z, n);
}

HWY_INLINE Vectors<4> ftml(const mxnet::Ftml& s, V weight, V grad, V d, V v, V z) {
  grad = prepared_with_decay(s, weight, grad);
  v = moving_average(s.beta2, v, grad * grad);
  const V next_d =
      splat(s.correction1 / s.rate) * (hn::Sqrt(v / splat(s.correction2)) + splat(s.epsilon));
  z = hn::NegMulAdd(hn::NegMulAdd(splat(s.beta1), d, next_d), weight,
                    moving_average(s.beta1, z, grad));
  return {hn::Neg(z) / next_d, next_d, v, z};
}

// `Gradient` is the position of that among the rule's inputs.
template <auto Rule, size_t Gradient>
constexpr auto loops_for() {
  return UpdateLoop<typename Mapping<Rule>::RuleSettings>{
      kMap<Rule>, Mapping<Rule>::template rows_loop<Gradient>};
}

const UpdateLoops& table() {
  static constexpr UpdateLoops kLoops{
      .momentum_step = loops_for<momentum_step, 0>(),
      .momentum_update = loops_for<momentum_update, 0>(),
      .adagrad = loops_for<adagrad, 2>(),
      .row_wise_adagrad = {row_wise_adagrad, row_wise_adagrad_rows},
      .adam = loops_for<adam, 3>(),
      .rms_prop = loops_for<rms_prop, 0>(),
      .adadelta = loops_for<adadelta, 3>(),
      .ftrl = {ftrl},
      .sgd = loops_for<sgd, 1>(),
      .sgd_momentum = loops_for<sgd_momentum, 1>(),
      .mxnet_adam = loops_for<mxnet_adam, 1>(),
      .mxnet_rms_prop = loops_for<mxnet_rms_prop, 1>(),
      .centred_rms_prop = loops_for<centred_rms_prop, 1>(),
      .mxnet_ftrl = loops_for<mxnet_ftrl, 1>(),
      .ftml = loops_for<ftml, 1>(),
      .master_sgd = loops_for<master_sgd, 0>(),
      .master_sgd_momentum = loops_for<master_sgd_momentum, 0>(),
  };
  return kLoops;
}

}  // namespace
}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdock::cpu {
HWY_EXPORT(table);
const UpdateLoops& update_loops() { return HWY_DYNAMIC_DISPATCH(table)(); }
}  // namespace opdock::cpu
#endif
