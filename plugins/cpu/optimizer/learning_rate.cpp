#include <cmath>
#include <numbers>

#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

class LearningRate {
 public:
  explicit LearningRate(const KernelSetup& setup)
      : base_(setup.real("base_lr")), warmup_(static_cast<double>(setup.integer("warmup"))) {
    require(warmup_ >= 0, "'warmup' should not be negative");
    const std::string_view policy = setup.text("policy");
    if (policy == "fixed") {
      factor_ = [](const LearningRate&, double) { return 1.0; };
    } else if (policy == "step") {
      steps_ = positive(setup, "stepsize");
      gamma_ = setup.real("gamma");
      factor_ = [](const LearningRate& s, double t) {
        return std::pow(s.gamma_, std::floor(t / s.steps_));
      };
    } else if (policy == "exp") {
      gamma_ = setup.real("gamma");
      factor_ = [](const LearningRate& s, double t) { return std::pow(s.gamma_, t); };
    } else if (policy == "inv") {
      gamma_ = setup.real("gamma");
      power_ = setup.real("power");
      factor_ = [](const LearningRate& s, double t) {
        return std::pow(1 + s.gamma_ * t, -s.power_);
      };
    } else if (policy == "poly") {
      steps_ = positive(setup, "max_iter");
      power_ = setup.real("power");
      factor_ = [](const LearningRate& s, double t) {
        return std::pow(std::max(1 - t / s.steps_, 0.0), s.power_);
      };
    } else if (policy == "linear") {
      steps_ = positive(setup, "max_iter");
      factor_ = [](const LearningRate& s, double t) { return 1 - s.progress(t); };
    } else if (policy == "cosine") {
      steps_ = positive(setup, "max_iter");
      factor_ = [](const LearningRate& s, double t) {
        return (1 + std::cos(std::numbers::pi * s.progress(t))) / 2;
      };
    } else if (policy == "linearWarmup") {
      steps_ = positive(setup, "num_iter");
      gamma_ = setup.real("start_multiplier");
      factor_ = [](const LearningRate& s, double t) {
        return std::lerp(s.gamma_, 1.0, std::min(t / s.steps_, 1.0));
      };
    } else {
      fail("the policy '", policy,
           "' is unknown: use fixed, step, exp, inv, poly, linear, cosine or linearWarmup");
    }
  }

  void run(const RunContext& c) const {
    const auto t = static_cast<double>(*c.in<int64_t>(0));
    const double share = warmup_ > 0 && t < warmup_ ? (t + 1) / warmup_ : 1;
    *c.out<float>(0) = static_cast<float>(base_ * share * factor_(*this, t));
  }

 private:
  // From 0 at the end of the warm-up, to 1 at max_iter.
  double progress(double t) const {
    return std::clamp((t - warmup_) / std::max(steps_ - warmup_, 1.0), 0.0, 1.0);
  }

  static double positive(const Node& node, const char* name) {
    require(node.integer(name) > 0, "'", name, "' should be positive, but is ", node.integer(name));
    return static_cast<double>(node.integer(name));
  }

  double base_;
  double warmup_;
  double gamma_ = 0;
  double power_ = 0;
  double steps_ = 0;
  double (*factor_)(const LearningRate&, double iteration) = nullptr;
};

}  // namespace

void add_learning_rate(Registry& r) {
  r.define("LearningRate", "base_lr times a factor that depends on the iteration t.")
      .input("iter", "An int64 counter.")
      .output("lr", "A scalar.")
      .required("base_lr", AttributeType::real, "The rate that the policy scales.")
      .required(
          "policy", AttributeType::text,
          "fixed: 1. step: gamma^floor(t / stepsize). exp: gamma^t. inv: (1 + gamma t)^-power. "
          "poly: (1 - t / max_iter)^power. linear and cosine: from 1 after the warm-up to 0 at "
          "max_iter. linearWarmup: from start_multiplier to 1 in num_iter.")
      .optional("gamma", AttributeType::real, "The factor of a decay.")
      .optional("power", AttributeType::real, "The exponent of a decay.")
      .optional("stepsize", AttributeType::integer, "The iterations between two decays.")
      .optional("max_iter", AttributeType::integer, "The iteration at which the decay ends.")
      .optional("num_iter", AttributeType::integer, "The iterations of a warm-up.")
      .attribute("start_multiplier", 0.0, "The factor with which a linear warm-up starts.")
      .attribute(
          "warmup", 0,
          "In so many first iterations, any policy's factor is multiplied by (t + 1) / warmup.")
      .on_cpu()
      .infer([](const InferContext& c) {
        c.expect_count(0, 1, "a single number");
        c.output(0, DType::float32, {});
      })
      .no_gradient();
  r.kernel<LearningRate>("LearningRate", {kInt64});
}

}  // namespace opdock::cpu
