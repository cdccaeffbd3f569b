// Every optimizer as data, so that a back end writes only its rules and its walks through the rows.
// Adagrad, Adam and Adadelta add rate x step, so their rate is negative; the others subtract.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "opdock/standard/mxnet_optimizer.hpp"
#include "opdock/standard/optimizer.hpp"

namespace opdock::optim {

// The arithmetic of an optimizer. Its operands are the operator's float32 tensors, in their order.
enum class UpdateRule {
  momentum_step,     // grad, moment -> step, moment
  momentum_update,   // grad, moment, param -> step, moment, param
  adagrad,           // param, history, grad -> param, history, rate, step
  row_wise_adagrad,  // param, history, grad -> the first two; a row has one number of history
  adam,              // param, m, v, grad -> param, m, v, direction
  rms_prop,          // grad, squares, moment -> step, squares, moment
  adadelta,          // param, squares, deltas, grad -> the first three
  ftrl,              // param, n_z, grad -> the first two; n_z has 2 for 1

  // These take the weight, the gradient and the state, and give the weight and the state.
  sgd,
  sgd_momentum,
  mxnet_adam,
  mxnet_rms_prop,
  centred_rms_prop,
  mxnet_ftrl,
  ftml,
  // The same with the weight last, where the master copy of a float16 weight stands.
  master_sgd,
  master_sgd_momentum,
};

// Such a rule refuses a rate of 0, with kZeroRateMessage.
constexpr bool divides_by_rate(UpdateRule rule) {
  return rule == UpdateRule::ftrl || rule == UpdateRule::mxnet_ftrl || rule == UpdateRule::ftml;
}
inline constexpr const char* kZeroRateMessage = "this rule divides by the rate, which is 0";

// What a row_sparse gradient does where the net gives no `lazy_update`. MXNet has no lazy form of
// most of its rules, and one of its FTRL only for row_sparse weights.
constexpr bool is_lazy_by_default(UpdateRule rule, Storage weight) {
  switch (rule) {
    case UpdateRule::mxnet_rms_prop:
    case UpdateRule::centred_rms_prop:
    case UpdateRule::ftml:
    case UpdateRule::master_sgd:
    case UpdateRule::master_sgd_momentum: return false;
    case UpdateRule::mxnet_ftrl: return weight == Storage::row_sparse;
    default: return true;
  }
}

// What an input is.
enum class Part {
  weight,
  state,         // a number for each weight
  paired_state,  // two for each
  row_state,     // one for each row
  half_copy,     // the weights as float16, which are written after the rule
  gradient,
  indices,
  lengths,
  rate,
  optional_rate,
  iteration,
};

// What the gradient input holds.
enum class GradientForm {
  whole,          // dense or row_sparse
  slices,         // a row for each index; a repeated index takes a step each time
  bagged_slices,  // the same, where all indices of a bag have the bag's row
  lookup,         // a row for each bag, as for SparseLengthsTableGradient; repeats are summed
};

struct Optimizer {
  struct Input {
    const char* name;
    Part part;
  };

  std::string name;
  const char* doc;
  std::vector<Input> inputs;
  // An output with an input's name is that input's next value. Any other is optional, and like the
  // gradient; so is the one named after the gradient, which is the step.
  std::vector<const char*> outputs;
  void (*declare)(Definition&);
  UpdateRule rule;
  GradientForm form = GradientForm::whole;

  bool has(Part part) const { return std::ranges::count(inputs, part, &Input::part) > 0; }
  bool is_fused() const {
    return form == GradientForm::lookup || form == GradientForm::bagged_slices;
  }
  // Whether it has a form for row_sparse gradients, weights and state.
  bool takes_sparse() const {
    return (form == GradientForm::whole || form == GradientForm::lookup) && has(Part::weight);
  }
};

inline bool is_updated(Part part) { return part <= Part::half_copy; }

// Its name when it is fused with the operator that makes its gradient.
inline std::string fused_name(const Optimizer& optimizer) {
  return optimizer.name + (optimizer.form == GradientForm::whole
                               ? "FusedWithTableGradient"
                               : "FusedWithSparseLengthsSumGradient");
}

namespace detail {

template <class Settings>
void with_wd(Definition& definition) {
  definition.with(Settings::declare).with(declare_wd);
}

inline std::vector<Optimizer> whole_tensor_optimizers() {
  return {
      {"MomentumSGD",
       "moment = momentum moment + lr grad. The step replaces grad; no parameter is changed.",
       {{"grad", Part::gradient}, {"moment", Part::state}, {"lr", Part::rate}},
       {"grad", "moment"},
       MomentumSettings::declare,
       UpdateRule::momentum_step},
      {"MomentumSGDUpdate",
       "As MomentumSGD, and subtracts the step from param.",
       {{"grad", Part::gradient},
        {"moment", Part::state},
        {"lr", Part::rate},
        {"param", Part::weight}},
       {"grad", "moment", "param"},
       with_wd<MomentumSettings>,
       UpdateRule::momentum_update},
      {"Adagrad",
       "moment += grad^2, then param += lr grad / (sqrt(moment) + epsilon), with a negative lr.",
       {{"param", Part::weight},
        {"moment", Part::state},
        {"grad", Part::gradient},
        {"lr", Part::rate}},
       {"param", "moment", "effective_rate", "update"},
       AdagradSettings::declare,
       UpdateRule::adagrad},
      {"Adam",
       "Adam, with a negative lr and the bias correction applied to the step.",
       {{"param", Part::weight},
        {"m", Part::state},
        {"v", Part::state},
        {"grad", Part::gradient},
        {"lr", Part::rate},
        {"iter", Part::iteration}},
       {"param", "m", "v", "direction"},
       with_wd<AdamSettings>,
       UpdateRule::adam},
      {"RmsProp",
       "RMSProp with momentum. The step replaces grad; no parameter is changed.",
       {{"grad", Part::gradient},
        {"squares", Part::state},
        {"moment", Part::state},
        {"lr", Part::rate}},
       {"grad", "squares", "moment"},
       RmsPropSettings::declare,
       UpdateRule::rms_prop},
      {"Adadelta",
       "Adadelta, with a negative lr.",
       {{"param", Part::weight},
        {"squares", Part::state},
        {"deltas", Part::state},
        {"grad", Part::gradient},
        {"lr", Part::rate}},
       {"param", "squares", "deltas"},
       with_wd<AdadeltaSettings>,
       UpdateRule::adadelta},
      {"Ftrl",
       "Follow the regularised leader. n_z holds n and z, on a last axis of 2.",
       {{"param", Part::weight},
        {"n_z", Part::paired_state},
        {"grad", Part::gradient},
        {"alpha", Part::optional_rate}},
       {"param", "n_z"},
       with_wd<FtrlSettings>,
       UpdateRule::ftrl},
  };
}

// The index-and-values form of an optimizer: the same rule, with the indices as one more input.
inline Optimizer on_slices(Optimizer whole, size_t place) {
  whole.name = "Sparse" + whole.name;
  whole.doc =
      "Its namesake without \"Sparse\", on the rows that the indices name. A repeated index takes "
      "a step each time.";
  whole.inputs.insert(whole.inputs.begin() + static_cast<ptrdiff_t>(place),
                      {"indices", Part::indices});
  whole.form = GradientForm::slices;
  return whole;
}

// They take the weight, the gradient and the state, and give the weight and the state.
template <class Settings>
Optimizer of_mxnet(UpdateRule rule, const char* name, const char* doc,
                   std::initializer_list<const char*> states, bool has_master = false) {
  Optimizer optimizer{
      name,
      doc,
      {{"weight", has_master ? Part::half_copy : Part::weight}, {"grad", Part::gradient}},
      {"weight"},
      Settings::declare,
      rule};
  for (const char* state_name : states) optimizer.inputs.push_back({state_name, Part::state});
  if (has_master) optimizer.inputs.push_back({"weight32", Part::weight});
  for (size_t i = 2; i < optimizer.inputs.size(); ++i) {
    optimizer.outputs.push_back(optimizer.inputs[i].name);
  }
  optimizer.inputs.push_back({"lr", Part::optional_rate});
  return optimizer;
}

inline Optimizer fused(Optimizer optimizer) {
  optimizer.name = fused_name(optimizer);
  if (optimizer.form == GradientForm::whole) {
    optimizer.doc =
        "An optimizer fused with SparseLengthsTableGradient: grad has a row for each bag.";
    optimizer.inputs.push_back({"indices", Part::indices});
    optimizer.form = GradientForm::lookup;
  } else {
    optimizer.doc =
        "An optimizer fused with the per-index gradient of a lookup: grad has a row for each bag.";
    optimizer.form = GradientForm::bagged_slices;
  }
  optimizer.inputs.push_back({"lengths", Part::lengths});
  return optimizer;
}

inline std::vector<Optimizer> make_all() {
  std::vector<Optimizer> all = whole_tensor_optimizers();
  const auto named = [&](std::string_view name) {
    return *std::ranges::find(all, name, &Optimizer::name);
  };
  Optimizer row_wise = on_slices(named("Adagrad"), 2);
  row_wise.name = "RowWiseSparseAdagrad";
  row_wise.doc =
      "As SparseAdagrad, with one moment for each row, which gains the mean of grad^2 and does not "
      "decay.";
  row_wise.inputs[1].part = Part::row_state;
  row_wise.outputs.resize(2);
  row_wise.rule = UpdateRule::row_wise_adagrad;
  all.insert(
      all.end(),
      {on_slices(named("MomentumSGDUpdate"), 4), on_slices(named("Adagrad"), 2),
       on_slices(named("Adam"), 3), on_slices(named("Adadelta"), 3), on_slices(named("Ftrl"), 2),
       row_wise,
       of_mxnet<mxnet::Common>(UpdateRule::sgd, "sgd_update",
                               "weight -= lr (wd weight + clip(rescale_grad grad)).", {}),
       of_mxnet<mxnet::SgdMomentum>(
           UpdateRule::sgd_momentum, "sgd_mom_update",
           "mom = momentum mom + the step of sgd_update, then weight += mom.", {"mom"}),
       of_mxnet<mxnet::Common>(UpdateRule::master_sgd, "mp_sgd_update",
                               "sgd_update on the float32 master copy of a float16 weight.", {},
                               true),
       of_mxnet<mxnet::SgdMomentum>(
           UpdateRule::master_sgd_momentum, "mp_sgd_mom_update",
           "sgd_mom_update on the float32 master copy of a float16 weight.", {"mom"}, true),
       of_mxnet<mxnet::Adam>(UpdateRule::mxnet_adam, "adam_update",
                             "Adam without bias correction, which is left to lr.", {"mean", "var"}),
       of_mxnet<mxnet::RmsProp>(UpdateRule::mxnet_rms_prop, "rmsprop_update", "RMSProp.", {"n"}),
       of_mxnet<mxnet::CentredRmsProp>(UpdateRule::centred_rms_prop, "rmspropalex_update",
                                       "Centred RMSProp with momentum.", {"n", "g", "delta"}),
       of_mxnet<mxnet::Ftrl>(UpdateRule::mxnet_ftrl, "ftrl_update",
                             "Follow the regularised leader; wd is the strength of L2.",
                             {"z", "n"}),
       of_mxnet<mxnet::Ftml>(UpdateRule::ftml, "ftml_update", "Follow the moving leader.",
                             {"d", "v", "z"})});
  for (const Optimizer& optimizer : std::vector(all)) {
    if (optimizer.has(Part::weight)) all.push_back(fused(optimizer));
  }
  return all;
}

}  // namespace detail

// The operators that users write, and their fused forms.
inline const std::vector<Optimizer>& all_optimizers() {
  static const std::vector<Optimizer> all = detail::make_all();
  return all;
}

// Null for any other operator.
inline const Optimizer* find_optimizer(std::string_view type) {
  const auto found = std::ranges::find(all_optimizers(), type, &Optimizer::name);
  return found == all_optimizers().end() ? nullptr : &*found;
}

}  // namespace opdock::optim
