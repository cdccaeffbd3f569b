// Every optimizer. Adagrad, Adam and Adadelta add rate x step, so their rate is negative; the
// others subtract.
#include <cmath>

#include "compute/parallel.hpp"
#include "optimizer/optimizer.hpp"
#include "simd/arithmetic.hpp"
#include "simd/rows.hpp"
#include "simd/updates.hpp"

namespace opdock::cpu {
namespace {

template <class Settings>
class LoopRule final : public Rule {
 public:
  LoopRule(const Node& node, UpdateLoop<Settings> loop) : settings_(node), loop_(loop) {}

  void prepare(const float* rate, [[maybe_unused]] const int64_t* iteration) override {
    if (rate != nullptr) settings_.rate = *rate;
    if constexpr (std::is_same_v<Settings, AdamSettings>) settings_.set_iteration(*iteration);
    constexpr bool kDividesByRate = std::is_same_v<Settings, FtrlSettings> ||
                                    std::is_same_v<Settings, mxnet::Ftrl> ||
                                    std::is_same_v<Settings, mxnet::Ftml>;
    require(!kDividesByRate || settings_.rate != 0, "this rule divides by the rate, which is 0");
  }
  void apply(const float* const* inputs, float* const* outputs, int64_t count) const override {
    loop_.map(settings_, inputs, outputs, count);
  }
  bool has_rows_loop() const override { return loop_.rows != nullptr; }
  void apply_to_rows(const ScatteredRows<const float>* inputs, const ScatteredRows<float>* outputs,
                     int64_t rows, int64_t width) const override {
    loop_.rows(settings_, inputs, outputs, rows, width);
  }

 private:
  Settings settings_;
  UpdateLoop<Settings> loop_;
};

template <auto Loop>
std::unique_ptr<Rule> rule(const Node& node) {
  return [&]<class Settings>(UpdateLoop<Settings> loop) {
    return std::make_unique<LoopRule<Settings>>(node, loop);
  }(update_loops().*Loop);
}

// One whole row of param and grad, and that row's one number of history.
void row_wise_adagrad(const AdagradSettings& s, const float* const* in, float* const* out,
                      int64_t width) {
  const auto dot = [&](const float* a, const float* b) {
    return row_loops().dot(a, 0, b, 0, width);
  };
  const float wd = s.weight_decay;
  float squares = dot(in[2], in[2]);
  if (wd != 0) {
    squares = std::max(squares + 2 * wd * dot(in[2], in[0]) + wd * wd * dot(in[0], in[0]), 0.0F);
  }
  *out[1] = *in[1] + squares / static_cast<float>(width);
  const float rate = squares == 0 ? 0 : s.rate / (std::sqrt(*out[1]) + s.epsilon);
  map(arithmetic_loops().weighted_sum, {1 + rate * wd, rate}, {in[0], in[2]}, {out[0]}, width);
}

template <class Settings>
void with_wd(Definition& definition) {
  definition.with(Settings::declare).with(declare_wd);
}

using enum Part;
using Loops = UpdateLoops;

std::vector<Optimizer> whole_tensor_optimizers() {
  return {
      {"MomentumSGD",
       "moment = momentum moment + lr grad. The step replaces grad; no parameter is changed.",
       {{"grad", gradient}, {"moment", state}, {"lr", rate}},
       {"grad", "moment"},
       MomentumSettings::declare,
       rule<&Loops::momentum_step>},
      {"MomentumSGDUpdate",
       "As MomentumSGD, and subtracts the step from param.",
       {{"grad", gradient}, {"moment", state}, {"lr", rate}, {"param", weight}},
       {"grad", "moment", "param"},
       with_wd<MomentumSettings>,
       rule<&Loops::momentum_update>},
      {"Adagrad",
       "moment += grad^2, then param += lr grad / (sqrt(moment) + epsilon), with a negative lr.",
       {{"param", weight}, {"moment", state}, {"grad", gradient}, {"lr", rate}},
       {"param", "moment", "effective_rate", "update"},
       AdagradSettings::declare,
       rule<&Loops::adagrad>},
      {"Adam",
       "Adam, with a negative lr and the bias correction applied to the step.",
       {{"param", weight},
        {"m", state},
        {"v", state},
        {"grad", gradient},
        {"lr", rate},
        {"iter", iteration}},
       {"param", "m", "v", "direction"},
       with_wd<AdamSettings>,
       rule<&Loops::adam>},
      {"RmsProp",
       "RMSProp with momentum. The step replaces grad; no parameter is changed.",
       {{"grad", gradient}, {"squares", state}, {"moment", state}, {"lr", rate}},
       {"grad", "squares", "moment"},
       RmsPropSettings::declare,
       rule<&Loops::rms_prop>},
      {"Adadelta",
       "Adadelta, with a negative lr.",
       {{"param", weight}, {"squares", state}, {"deltas", state}, {"grad", gradient}, {"lr", rate}},
       {"param", "squares", "deltas"},
       with_wd<AdadeltaSettings>,
       rule<&Loops::adadelta>},
      {"Ftrl",
       "Follow the regularised leader. n_z holds n and z, on a last axis of 2.",
       {{"param", weight}, {"n_z", paired_state}, {"grad", gradient}, {"alpha", optional_rate}},
       {"param", "n_z"},
       with_wd<FtrlSettings>,
       rule<&Loops::ftrl>},
  };
}

// The index-and-values form of an optimizer: the same rule, with the indices as one more input.
Optimizer on_slices(Optimizer whole, size_t place) {
  whole.name = "Sparse" + whole.name;
  whole.doc =
      "Its namesake without \"Sparse\", on the rows that the indices name. A repeated index takes "
      "a step each time.";
  whole.inputs.insert(whole.inputs.begin() + static_cast<ptrdiff_t>(place), {"indices", indices});
  whole.form = GradientForm::slices;
  return whole;
}

// They take the weight, the gradient and the state, and give the weight and the state.
template <class Settings, UpdateLoop<Settings> Loops::*Loop>
Optimizer of_mxnet(const char* name, const char* doc, std::initializer_list<const char*> states,
                   bool has_master = false) {
  Optimizer optimizer{name,
                      doc,
                      {{"weight", has_master ? half_copy : weight}, {"grad", gradient}},
                      {"weight"},
                      Settings::declare,
                      rule<Loop>};
  for (const char* state_name : states) optimizer.inputs.push_back({state_name, state});
  if (has_master) optimizer.inputs.push_back({"weight32", weight});
  for (size_t i = 2; i < optimizer.inputs.size(); ++i) {
    optimizer.outputs.push_back(optimizer.inputs[i].name);
  }
  optimizer.inputs.push_back({"lr", optional_rate});
  return optimizer;
}

Optimizer fused(Optimizer optimizer) {
  optimizer.name = fused_name(optimizer);
  if (optimizer.form == GradientForm::whole) {
    optimizer.doc =
        "An optimizer fused with SparseLengthsTableGradient: grad has a row for each bag.";
    optimizer.inputs.push_back({"indices", indices});
    optimizer.form = GradientForm::lookup;
  } else {
    optimizer.doc =
        "An optimizer fused with the per-index gradient of a lookup: grad has a row for each bag.";
    optimizer.form = GradientForm::bagged_slices;
  }
  optimizer.inputs.push_back({"lengths", lengths});
  return optimizer;
}

std::vector<Optimizer> make_all() {
  std::vector<Optimizer> all = whole_tensor_optimizers();
  const auto named = [&](std::string_view name) {
    return *std::ranges::find(all, name, &Optimizer::name);
  };
  Optimizer row_wise = on_slices(named("Adagrad"), 2);
  row_wise.name = "RowWiseSparseAdagrad";
  row_wise.doc =
      "As SparseAdagrad, with one moment for each row, which gains the mean of grad^2 and does not "
      "decay.";
  row_wise.inputs[1].part = row_state;
  row_wise.outputs.resize(2);
  row_wise.make_rule = [](const Node& node) -> std::unique_ptr<Rule> {
    return std::make_unique<LoopRule<AdagradSettings>>(
        node, UpdateLoop<AdagradSettings>{row_wise_adagrad});
  };
  all.insert(
      all.end(),
      {on_slices(named("MomentumSGDUpdate"), 4), on_slices(named("Adagrad"), 2),
       on_slices(named("Adam"), 3), on_slices(named("Adadelta"), 3), on_slices(named("Ftrl"), 2),
       row_wise,
       of_mxnet<mxnet::Common, &Loops::sgd>(
           "sgd_update", "weight -= lr (wd weight + clip(rescale_grad grad)).", {}),
       of_mxnet<mxnet::SgdMomentum, &Loops::sgd_momentum>(
           "sgd_mom_update", "mom = momentum mom + the step of sgd_update, then weight += mom.",
           {"mom"}),
       of_mxnet<mxnet::Common, &Loops::master_sgd>(
           "mp_sgd_update", "sgd_update on the float32 master copy of a float16 weight.", {}, true),
       of_mxnet<mxnet::SgdMomentum, &Loops::master_sgd_momentum>(
           "mp_sgd_mom_update", "sgd_mom_update on the float32 master copy of a float16 weight.",
           {"mom"}, true),
       of_mxnet<mxnet::Adam, &Loops::mxnet_adam>(
           "adam_update", "Adam without bias correction, which is left to lr.", {"mean", "var"}),
       of_mxnet<mxnet::RmsProp, &Loops::mxnet_rms_prop>("rmsprop_update", "RMSProp.", {"n"}),
       of_mxnet<mxnet::CentredRmsProp, &Loops::centred_rms_prop>(
           "rmspropalex_update", "Centred RMSProp with momentum.", {"n", "g", "delta"}),
       of_mxnet<mxnet::Ftrl, &Loops::mxnet_ftrl>(
           "ftrl_update", "Follow the regularised leader; wd is the strength of L2.", {"z", "n"}),
       of_mxnet<mxnet::Ftml, &Loops::ftml>("ftml_update", "Follow the moving leader.",
                                           {"d", "v", "z"})});
  for (const Optimizer& optimizer : std::vector(all)) {
    if (std::ranges::count(optimizer.inputs, weight, &Optimizer::Input::part) > 0) {
      all.push_back(fused(optimizer));
    }
  }
  return all;
}

}  // namespace

const std::vector<Optimizer>& all_optimizers() {
  static const std::vector<Optimizer> all = make_all();
  return all;
}

const Optimizer* find_optimizer(std::string_view type) {
  const auto found = std::ranges::find(all_optimizers(), type, &Optimizer::name);
  return found == all_optimizers().end() ? nullptr : &*found;
}

std::string fused_name(const Optimizer& optimizer) {
  return optimizer.name + (optimizer.form == GradientForm::whole
                               ? "FusedWithTableGradient"
                               : "FusedWithSparseLengthsSumGradient");
}

}  // namespace opdock::cpu
