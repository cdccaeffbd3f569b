#include "simd/updates.hpp"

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

HWY_INLINE Vectors<2> momentum_step(const MomentumSettings& s, V grad, V moment) {
  const V next = hn::MulAdd(splat(s.momentum), moment, splat(s.rate) * grad);
  return {
      s.nesterov ? hn::NegMulAdd(splat(s.momentum), moment, splat(1 + s.momentum) * next) : next,
      next};
}

HWY_INLINE Vectors<3> momentum_update(const MomentumSettings& s, V grad, V moment, V param) {
  const Vectors<2> result = momentum_step(s, grad, moment);
  return {result.of[0], result.of[1], param - result.of[0]};
}

HWY_INLINE Vectors<4> adagrad(const AdagradSettings& s, V param, V history, V grad) {
  if (s.weight_decay != 0) grad = hn::MulAdd(splat(s.weight_decay), param, grad);
  history = hn::MulAdd(grad, grad, splat(s.decay) * history);
  const V rate = splat(s.rate) / (hn::Sqrt(history) + splat(s.epsilon));
  // With an epsilon of 0, an element that has never had a gradient would become 0 / 0.
  const V step = hn::IfThenZeroElse(grad == zeros(), rate * grad);
  return {param + step, history, rate, step};
}

HWY_INLINE Vectors<4> adam(const AdamSettings& s, V param, V m, V v, V grad) {
  m = moving_average(s.beta1, m, grad);
  v = moving_average(s.beta2, v, grad * grad);
  const V direction = splat(s.correction) * m / (hn::Sqrt(v) + splat(s.epsilon));
  return {hn::MulAdd(splat(s.rate), direction, param), m, v, direction};
}

HWY_INLINE Vectors<3> rms_prop(const RmsPropSettings& s, V grad, V squares, V moment) {
  squares = moving_average(s.decay, squares, grad * grad);
  moment = hn::MulAdd(splat(s.momentum), moment,
                      splat(s.rate) * grad / hn::Sqrt(squares + splat(s.epsilon)));
  return {moment, squares, moment};
}

HWY_INLINE Vectors<3> adadelta(const AdadeltaSettings& s, V param, V squares, V deltas, V grad) {
  squares = moving_average(s.decay, squares, grad * grad);
  const V delta = hn::Sqrt((deltas + splat(s.epsilon)) / (squares + splat(s.epsilon))) * grad;
  return {hn::MulAdd(splat(s.rate), delta, param), squares,
          moving_average(s.decay, deltas, delta * delta)};
}

HWY_INLINE Vectors<3> ftrl_rule(const FtrlSettings& s, V param, V n, V z, V grad) {
  const V next_n = hn::MulAdd(grad, grad, n);
  const V root = hn::Sqrt(next_n);
  z = z + grad - (root - hn::Sqrt(n)) / splat(s.rate) * param;
  const V shrunk = hn::CopySign(splat(s.lambda1), z) - z;
  const V weight = shrunk / ((splat(s.beta) + root) / splat(s.rate) + splat(s.lambda2));
  return {hn::IfThenZeroElse(hn::Abs(z) <= splat(s.lambda1), weight), next_n, z};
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
    float* outputs[] = {out[0] + start, n, z};
    kMap<ftrl_rule>(settings, inputs, outputs, size);
    for (int64_t i = 0; i < size; ++i) {
      out[1][2 * (start + i)] = n[i];
      out[1][2 * (start + i) + 1] = z[i];
    }
  }
}

const UpdateLoops& table() {
  static constexpr UpdateLoops kLoops{
      .momentum_step = kMap<momentum_step>,
      .momentum_update = kMap<momentum_update>,
      .adagrad = kMap<adagrad>,
      .adam = kMap<adam>,
      .rms_prop = kMap<rms_prop>,
      .adadelta = kMap<adadelta>,
      .ftrl = ftrl,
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
