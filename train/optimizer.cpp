#include "train/optimizer.hpp"

#include <algorithm>

#include "host/passes/differentiate.hpp"

namespace opdock::train {
namespace {

using host::Attribute;

constexpr const char* kIteration = "optimizer/iteration";
constexpr const char* kRate = "optimizer/rate";

// Emits the update of one parameter.
struct Update {
  host::Net& init;
  host::Net& step;
  const OptimizerSpec& optimizer;
  const Parameter& parameter;
  std::string gradient;

  const std::string& weights() const { return parameter.name; }

  std::string filled(const std::string& name, const Shape& shape, float value) const {
    init.add("ConstantFill", {}, {name},
             {Attribute::integers("shape", {shape.begin(), shape.end()}),
              Attribute::real("value", value)});
    return name;
  }
  std::string state(const char* role) const {
    return filled(concat("optimizer/", weights(), "/", role), parameter.shape, 0);
  }
  std::string constant(const char* role, float value) const {
    return filled(concat("optimizer/", weights(), "/", role), {1}, value);
  }

  // The first `updated` inputs are the outputs too.
  void apply(const std::vector<std::string>& inputs, int updated) const {
    step.add(optimizer_operator(optimizer.type), inputs, {inputs.begin(), inputs.begin() + updated},
             optimizer.attributes);
  }
  // target += factor * term
  void add_scaled(const std::string& target, const std::string& term,
                  const std::string& factor) const {
    step.add("WeightedSum", {target, constant("one", 1), term, factor}, {target});
  }
};

struct Method {
  const char* name;
  const char* type;
  float rate_sign;  // most of Caffe2's operators add rate x step
  void (*emit)(const Update&);
};

constexpr Method kMethods[] = {
    {"sgd", "WeightedSum", -1,
     [](const Update& u) { u.add_scaled(u.weights(), u.gradient, kRate); }},
    {"momentum_sgd", "MomentumSGDUpdate", 1,
     [](const Update& u) {
       const std::string moment = u.state("moment");
       u.step.add("MomentumSGDUpdate", {u.gradient, moment, kRate, u.weights()},
                  {u.gradient, moment, u.weights()}, u.optimizer.attributes);
     }},
    {"adagrad", "Adagrad", -1,
     [](const Update& u) {
       u.apply({u.weights(), u.state("history"), u.gradient, kRate}, 2);
     }},
    {"adam", "Adam", -1,
     [](const Update& u) {
       u.apply({u.weights(), u.state("m"), u.state("v"), u.gradient, kRate, kIteration}, 3);
     }},
    {"adadelta", "Adadelta", -1,
     [](const Update& u) {
       u.apply({u.weights(), u.state("squares"), u.state("deltas"), u.gradient, kRate}, 3);
     }},
    {"rmsprop", "RmsProp", 1,
     [](const Update& u) {
       u.apply({u.gradient, u.state("squares"), u.state("moment"), kRate}, 3);
       u.step.add("Sub", {u.weights(), u.gradient}, {u.weights()});
     }},
    {"ftrl", "Ftrl", 1,
     [](const Update& u) {
       u.apply(
           {u.weights(),
            u.filled("optimizer/" + u.weights() + "/n_z", Shape(u.parameter.shape).append(2), 0),
            u.gradient, kRate},
           2);
     }},
};

const Method& method_named(std::string_view name) {
  const auto* found = std::ranges::find(
      kMethods, name, [](const Method& method) { return std::string_view(method.name); });
  require(found != std::end(kMethods), "there is no optimizer '", name, "'");
  return *found;
}

host::Operator learning_rate(const Schedule& schedule, float sign, int64_t steps_per_epoch) {
  host::Operator op{
      "LearningRate",
      {kIteration},
      {kRate},
      {Attribute::real("base_lr", sign * schedule.rate), Attribute::text("policy", "fixed"),
       Attribute::integer("stepsize", steps_per_epoch),
       Attribute::integer("max_iter", steps_per_epoch * schedule.epochs)}};
  if (schedule.decay_per_epoch) {
    op.set(Attribute::text("policy", "step"));
    op.set(Attribute::real("gamma", *schedule.decay_per_epoch));
  }
  for (const Attribute& attribute : schedule.attributes) op.set(attribute);
  return op;
}

}  // namespace

std::vector<std::string> optimizer_names() {
  std::vector<std::string> names;
  for (const Method& method : kMethods) names.emplace_back(method.name);
  return names;
}

std::string optimizer_operator(const std::string& name) { return method_named(name).type; }

host::Net build_training_step(Model& model, const host::Registry& registry,
                              const OptimizerSpec& optimizer, const Schedule& schedule,
                              int64_t steps_per_epoch) {
  host::GradientRequest request{.losses = {kLossBlob}};
  for (const Parameter& parameter : model.parameters) {
    if (parameter.is_trained) request.inputs.push_back(parameter.name);
  }
  auto [step, gradients] = host::differentiate(model.forward, registry, request);
  require(!gradients.empty(), "the loss depends on no parameter, so there is nothing to train");

  const Method& method = method_named(optimizer.type);
  model.init.add("ConstantFill", {}, {kIteration},
                 {Attribute::integers("shape", {1}), Attribute::integer("value", 0),
                  Attribute::integer("dtype", netdef_number(DType::int64))});
  step.operators.push_back(learning_rate(schedule, method.rate_sign, steps_per_epoch));
  for (const Parameter& parameter : model.parameters) {
    if (!gradients.contains(parameter.name)) continue;
    const Update update{model.init, step, optimizer, parameter, gradients[parameter.name]};
    if (optimizer.weight_decay != 0)
      update.add_scaled(update.gradient, parameter.name,
                        update.constant("decay", optimizer.weight_decay));
    method.emit(update);
  }
  step.add("Iter", {kIteration}, {kIteration});
  step.outputs = {kLossBlob};
  return std::move(step);
}

}  // namespace opdock::train
