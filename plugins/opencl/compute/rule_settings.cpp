#include "compute/rule_settings.hpp"

namespace opdock::opencl {
namespace {

// With the values that leave a term out.
RuleSettings plain(Rule rule, float wd) {
  return {.rule = rule,
          .wd = wd,
          .correction1 = 1,
          .rescale_grad = 1,
          .clip_gradient = -1,
          .clip_weights = -1};
}

RuleSettings plain(Rule rule, const mxnet::Common& common) {
  RuleSettings s = plain(rule, common.wd);
  s.rate = common.rate;
  s.rescale_grad = common.rescale_grad;
  s.clip_gradient = common.clip_gradient;
  return s;
}

RuleSettings averaging(RuleSettings s, float epsilon, float decay1, float decay2 = 0) {
  s.epsilon = epsilon;
  s.decay1 = decay1;
  s.decay2 = decay2;
  s.log_decay1 = std::log(std::abs(decay1));
  s.log_decay2 = std::log(std::abs(decay2));
  return s;
}

RuleSettings with_momentum(RuleSettings s, float momentum, bool is_nesterov = false) {
  s.momentum = momentum;
  s.is_nesterov = is_nesterov;
  return s;
}

RuleSettings regularised(RuleSettings s, float rate, float beta, float l1, float l2) {
  s.rate = rate;
  s.epsilon = beta;
  s.l1 = l1;
  s.l2 = l2;
  return s;
}

RuleSettings from(const MomentumSettings& s) {
  return with_momentum(plain(kMomentum, s.wd), s.momentum, s.nesterov);
}
RuleSettings from(const AdagradSettings& s) {
  return averaging(plain(kAdagrad, s.weight_decay), s.epsilon, s.decay);
}
RuleSettings from(const AdamSettings& s) {
  RuleSettings settings = averaging(plain(kAdam, s.wd), s.epsilon, s.beta1, s.beta2);
  settings.is_decoupled = s.is_decoupled;
  settings.shrink = s.shrink;
  return settings;
}
RuleSettings from(const RmsPropSettings& s) {
  return with_momentum(averaging(plain(kRmsProp, 0), s.epsilon, s.decay), s.momentum);
}
RuleSettings from(const AdadeltaSettings& s) {
  return averaging(plain(kAdadelta, s.wd), s.epsilon, s.decay);
}
RuleSettings from(const FtrlSettings& s) {
  return regularised(plain(kFtrl, s.wd), s.rate, s.beta, s.lambda1, s.lambda2);
}
RuleSettings from(const mxnet::SgdMomentum& s) { return with_momentum(plain(kSgd, s), s.momentum); }
RuleSettings from(const mxnet::Adam& s) {
  return averaging(plain(kMxnetAdam, s), s.epsilon, s.beta1, s.beta2);
}
RuleSettings from(const mxnet::RmsProp& s, Rule rule = kRmsProp) {
  RuleSettings settings = averaging(plain(rule, s), s.epsilon, s.gamma1);
  settings.clip_weights = s.clip_weights;
  return settings;
}
RuleSettings from(const mxnet::CentredRmsProp& s) {
  return with_momentum(from(s, kCentredRmsProp), s.gamma2);
}
// Its wd is the strength of L2, and no part of the gradient.
RuleSettings from(const mxnet::Ftrl& s) {
  RuleSettings settings = regularised(plain(kMxnetFtrl, s), s.rate, s.beta, s.lamda1, s.wd);
  settings.wd = 0;
  return settings;
}
RuleSettings from(const mxnet::Ftml& s) {
  RuleSettings settings = averaging(plain(kFtml, s), s.epsilon, s.beta1, s.beta2);
  settings.correction1 = s.correction1;
  settings.correction2 = s.correction2;
  return settings;
}

}  // namespace

RuleSettings settings_of(optim::UpdateRule rule, const Node& node) {
  using enum optim::UpdateRule;
  switch (rule) {
    case momentum_step:
    case momentum_update: return from(MomentumSettings(node));
    case adagrad:
    case row_wise_adagrad: return from(AdagradSettings(node));
    case adam: return from(AdamSettings(node));
    case rms_prop: return from(RmsPropSettings(node));
    case adadelta: return from(AdadeltaSettings(node));
    case ftrl: return from(FtrlSettings(node));
    case sgd:
    case master_sgd: return plain(kSgd, mxnet::Common(node));
    case sgd_momentum:
    case master_sgd_momentum: return from(mxnet::SgdMomentum(node));
    case mxnet_adam: return from(mxnet::Adam(node));
    case mxnet_rms_prop: return from(mxnet::RmsProp(node));
    case centred_rms_prop: return from(mxnet::CentredRmsProp(node));
    case mxnet_ftrl: return from(mxnet::Ftrl(node));
    case ftml: return from(mxnet::Ftml(node));
  }
  decline("OpenCL lacks the rule of ", node.type());
}

}  // namespace opdock::opencl
