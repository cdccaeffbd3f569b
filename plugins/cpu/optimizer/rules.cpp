// Joins each rule of the catalogue to its vector loop.
#include "optimizer/optimizer.hpp"
#include "simd/updates.hpp"

namespace opdock::cpu {
namespace {

template <class Settings>
class LoopRule final : public Rule {
 public:
  LoopRule(const Node& node, UpdateLoop<Settings> loop, bool divides_by_rate)
      : settings_(node), loop_(loop), divides_by_rate_(divides_by_rate) {}

  void prepare(const float* rate, [[maybe_unused]] const int64_t* iteration) override {
    if (rate != nullptr) settings_.rate = *rate;
    if constexpr (std::is_same_v<Settings, AdamSettings>) settings_.set_iteration(*iteration);
    require(!divides_by_rate_ || settings_.rate != 0, optim::kZeroRateMessage);
  }
  void apply(const float* const* inputs, float* const* outputs, int64_t count) const override {
    loop_.map(settings_, inputs, outputs, count);
  }
  bool has_rows_loop() const override { return loop_.rows != nullptr; }
  void apply_to_rows(const float* const* inputs, float* const* outputs,
                     const ScatteredRows& rows) const override {
    loop_.rows(settings_, inputs, outputs, rows);
  }

 private:
  Settings settings_;
  UpdateLoop<Settings> loop_;
  bool divides_by_rate_;
};

}  // namespace

std::unique_ptr<Rule> make_rule(optim::UpdateRule rule, const Node& node) {
  using optim::UpdateRule;
  const auto with = [&]<class Settings>(UpdateLoop<Settings> loop) {
    return std::make_unique<LoopRule<Settings>>(node, loop, divides_by_rate(rule));
  };
  const UpdateLoops& loops = update_loops();
  switch (rule) {
    case UpdateRule::momentum_step: return with(loops.momentum_step);
    case UpdateRule::momentum_update: return with(loops.momentum_update);
    case UpdateRule::adagrad: return with(loops.adagrad);
    case UpdateRule::row_wise_adagrad: return with(loops.row_wise_adagrad);
    case UpdateRule::adam: return with(loops.adam);
    case UpdateRule::rms_prop: return with(loops.rms_prop);
    case UpdateRule::adadelta: return with(loops.adadelta);
    case UpdateRule::ftrl: return with(loops.ftrl);
    case UpdateRule::sgd: return with(loops.sgd);
    case UpdateRule::sgd_momentum: return with(loops.sgd_momentum);
    case UpdateRule::mxnet_adam: return with(loops.mxnet_adam);
    case UpdateRule::mxnet_rms_prop: return with(loops.mxnet_rms_prop);
    case UpdateRule::centred_rms_prop: return with(loops.centred_rms_prop);
    case UpdateRule::mxnet_ftrl: return with(loops.mxnet_ftrl);
    case UpdateRule::ftml: return with(loops.ftml);
    case UpdateRule::master_sgd: return with(loops.master_sgd);
    case UpdateRule::master_sgd_momentum: return with(loops.master_sgd_momentum);
  }
  fail("this update rule has no loop");
}

}  // namespace opdock::cpu
