#include "train/optimizer.hpp"

#include <algorithm>
#include <cmath>

#include "host/passes/differentiate.hpp"
#include "host/passes/passes.hpp"
#include "host/passes/recognise.hpp"
#include "host/run/session.hpp"
#include "train/accumulation.hpp"
#include "train/clipping.hpp"
#include "train/methods.hpp"

namespace opdock::train {
namespace {

using host::Attribute;

using Placements = std::map<std::string, std::optional<host::DeviceOption>>;

// Where the init net leaves each blob.
Placements placements_by(const host::Net& init) {
  Placements devices;
  for (const host::Operator& op : init.operators) {
    for (const std::string& blob : op.outputs) devices[blob] = op.device ? op.device : init.device;
  }
  return devices;
}

std::string rate_blob(const Parameter& parameter) {
  if (parameter.optimizer != nullptr) return concat(kRateBlob, "/", parameter.name);
  return parameter.rate_multiplier == 1 ? kRateBlob
                                        : concat(kRateBlob, "*", parameter.rate_multiplier);
}

// Writes the parameter's rate, with its multiplier and the sign that the optimizer needs.
host::Operator rate_of(const Parameter& parameter, const OptimizerSpec& optimizer,
                       const Schedule& schedule, int64_t steps_per_epoch) {
  const Method* method =
      find_method(optimizer.type == kRowwiseAdagrad ? "adagrad" : optimizer.type);
  const float rate = (method == nullptr ? 1 : method->rate_sign) *
                     optimizer.rate.value_or(schedule.rate) * parameter.rate_multiplier;
  host::Operator op{
      "LearningRate",
      {kIterationBlob},
      {rate_blob(parameter)},
      {Attribute::real("base_lr", rate), Attribute::text("policy", "fixed"),
       Attribute::integer("stepsize", steps_per_epoch),
       Attribute::integer("max_iter", dim_product(steps_per_epoch, schedule.epochs))}};
  if (schedule.decay_per_epoch) {
    op.set(Attribute::text("policy", "step"));
    op.set(Attribute::real("gamma", *schedule.decay_per_epoch));
  }
  if (schedule.warmup > 0) {
    const auto all = static_cast<double>(op.find("max_iter")->ints[0]);
    op.set(Attribute::integer("warmup",
                              std::llround(schedule.warmup * (schedule.warmup < 1 ? all : 1))));
  }
  for (const Attribute& attribute : schedule.attributes) op.set(attribute);
  return op;
}

// Updates the parameter's master, and adds its state to `init`.
host::Operator update_of(const Gradient& gradient, const host::OperatorEntry& definition,
                         const OptimizerSpec& optimizer, host::Net& init) {
  const Parameter& parameter = gradient.parameter;
  UpdateBlobs blobs{.may_overwrite_gradient = true};
  blobs.weights = parameter.master();
  blobs.gradient = gradient.blob;
  blobs.rate = rate_blob(parameter);
  blobs.iteration = kIterationBlob;
  blobs.prefix = concat("optimizer/", parameter.name, "/");
  Update update =
      wire_update(definition, optimizer.attributes,
                  optimizer.weight_decay * parameter.decay_multiplier, blobs, parameter.shape);
  // A lazy update wants its state stored like the weight, and a standard one wants it dense.
  const bool has_sparse_state =
      is_lazy(definition, optimizer.attributes) && parameter.storage == Storage::row_sparse;
  for (const auto& [blob, shape] : update.state) {
    if (has_sparse_state && find_method(optimizer.type) == nullptr) {
      // It stores every row from the start, so that a plugin's kernel never has to add one.
      Parameter state{blob, shape, constant_fill(0)};
      state.storage = Storage::row_sparse;
      state.fill.device = parameter.fill.device;
      std::ranges::move(initializers_of(state), std::back_inserter(init.operators));
      continue;
    }
    init.add(has_sparse_state ? "SparseZeros" : "ConstantFill", {}, {blob},
             {Attribute::integers("shape", {shape.begin(), shape.end()})})
        .device = parameter.fill.device;
  }
  return std::move(update.op);
}

std::vector<host::Operator> rowwise_update_of(const Gradient& gradient,
                                              const OptimizerSpec& optimizer, host::Net& init) {
  const Parameter& parameter = gradient.parameter;
  require(parameter.storage == Storage::dense, kRowwiseAdagrad, " takes a dense table, but '",
          parameter.name, "' is ", parameter.storage);
  const std::string stem = concat("optimizer/", parameter.name, "/");
  init.add("ConstantFill", {}, {stem + "row_moment"},
           {Attribute::integers("shape", {parameter.shape[0]})})
      .device = parameter.fill.device;
  host::Operator update{"RowWiseSparseAdagrad",
                        {parameter.master(), stem + "row_moment", stem + "rows", stem + "values",
                         rate_blob(parameter)},
                        {parameter.master(), stem + "row_moment"},
                        optimizer.attributes};
  update.set(Attribute::real("weight_decay", optimizer.weight_decay * parameter.decay_multiplier));
  return {{"StoredRows", {gradient.blob}, {stem + "values", stem + "rows"}}, update};
}

// Rounds a master into its parameter: after a lazy update, only the rows that have changed.
std::vector<host::Operator> rounding_of(const Gradient& gradient, bool is_lazy) {
  const Parameter& parameter = gradient.parameter;
  if (parameter.dtype == DType::float32) return {};
  if (gradient.storage == Storage::dense || !is_lazy) {
    return {cast_to(parameter.dtype, parameter.master(), parameter.name)};
  }
  const std::string stem = concat("optimizer/", parameter.name, "/changed_");
  return {{"StoredRows", {gradient.blob}, {stem + "gradient", stem + "rows"}},
          {"Gather", {parameter.master(), stem + "rows"}, {stem + "master"}},
          cast_to(parameter.dtype, stem + "master", stem + "values"),
          {"ScatterAssign", {parameter.name, stem + "rows", stem + "values"}, {parameter.name}}};
}

// All that one gradient does to its parameter.
std::vector<host::Operator> updates_for(const Gradient& gradient, OptimizerSpec optimizer,
                                        const host::Registry& registry, host::Net& init) {
  if (optimizer.type == kRowwiseAdagrad && gradient.storage == Storage::dense)
    optimizer.type = "adagrad";
  const host::OperatorEntry* definition = find_optimizer(registry, optimizer.type);
  require(definition != nullptr, "there is no optimizer '", optimizer.type, "'");
  const bool is_rowwise = optimizer.type == kRowwiseAdagrad;
  std::vector<host::Operator> operators =
      is_rowwise ? rowwise_update_of(gradient, optimizer, init)
                 : std::vector{update_of(gradient, *definition, optimizer, init)};
  std::ranges::move(rounding_of(gradient, is_rowwise || is_lazy(*definition, optimizer.attributes)),
                    std::back_inserter(operators));
  for (host::Operator& op : operators) op.device = gradient.parameter.fill.device;
  return operators;
}

void describe_inputs(const Model& model, host::Workspace& batch, host::Workspace& types) {
  for (const auto& [name, constant] : model.constants) types.link(name, *constant);
  for (const std::string& blob : batch.names())
    types.create(blob).edit().describe(batch.get(blob).type());
  for (const Parameter& parameter : model.parameters) {
    types.create(parameter.name).edit().describe(parameter.type());
  }
}

void infer_storage(TrainingStep& step, host::Host& host, host::Workspace& types) {
  host::PlanOptions options{.device = "cpu", .rewrite = false};
  for (const Gradient& gradient : step.gradients) options.fetches.push_back(gradient.blob);
  const host::Graph graph = host::analyse({std::shared_ptr<const host::Net>(), &step.backward},
                                          host, types, options, host::evaluate_operator);
  for (Gradient& gradient : step.gradients) {
    gradient.storage = graph.values[graph.final_values.at(gradient.blob)].type.storage;
  }
}

TrainingStep differentiated(const Model& model, host::Host& host, host::Workspace& types) {
  host::GradientRequest request{.losses = {kLossBlob}};
  std::set<std::string> read;
  for (const host::Operator& op : model.forward.operators)
    read.insert(op.inputs.begin(), op.inputs.end());
  for (const Parameter& parameter : model.parameters) {
    if (parameter.is_trained && parameter.rate_multiplier != 0 && read.contains(parameter.name)) {
      request.inputs.push_back(parameter.name);
    }
  }
  // A file spells out what has a gradient, or a faster one, only once it has been recognised.
  host::Differentiated result = host::differentiate(
      model.pretrained.empty()
          ? model.forward
          : host::recognise(model.forward, host, types, request, host::evaluate_operator),
      host.registry(), request);
  require(!result.gradients.empty(),
          "the loss depends on no parameter, so there is nothing to train");
  TrainingStep step{std::move(result.net)};
  step.backward.outputs = model.forward.outputs;
  Placements devices = placements_by(model.init);
  for (const Parameter& parameter : model.parameters) {
    if (!result.gradients.contains(parameter.name)) continue;
    step.gradients.push_back({parameter, result.gradients[parameter.name]});
    step.gradients.back().parameter.fill.device = devices[parameter.name];
  }
  return step;
}

}  // namespace

host::Net TrainingStep::whole() const {
  host::Net net = backward;
  net.operators.insert(net.operators.end(), updates.begin(), updates.end());
  return net;
}

std::vector<std::string> optimizer_names() {
  std::vector<std::string> names;
  for (const Method& method : kMethods) names.emplace_back(method.name);
  names.emplace_back(kRowwiseAdagrad);
  return names;
}

std::string optimizer_types(const OptimizerSpec& optimizer, const ModelSpec& model) {
  std::string types = optimizer.type;
  const auto add = [&](const ParameterSettings& settings, const std::string& name) {
    if (settings.optimizer != nullptr)
      types += concat(", ", settings.optimizer->type, " for ", name);
  };
  for (const LayerSpec& layer : model.layers) {
    add(layer.settings, layer.name);
    for (const ListedParameter& listed : layer.parameters)
      add(listed.settings, concat(layer.name, "_", listed.name));
  }
  return types;
}

const host::OperatorEntry* find_optimizer(const host::Registry& registry, const std::string& type) {
  if (type == kRowwiseAdagrad) return &registry.at("RowWiseSparseAdagrad");
  if (const Method* method = find_method(type))
    return type == method->name ? &registry.at(method->type) : nullptr;
  const host::OperatorEntry* definition = registry.find(host::OperatorKey::parse(type));
  const host::Plugin* standard = registry.at(kMethods[0].type).plugin;
  return definition == nullptr || definition->plugin == standard ? nullptr : definition;
}

TrainingStep build_training_step(Model& model, host::Host& host, host::Workspace& batch,
                                 const OptimizerSpec& optimizer, const Schedule& schedule,
                                 int64_t steps_per_epoch) {
  host::Workspace types;
  describe_inputs(model, batch, types);
  TrainingStep step = differentiated(model, host, types);
  infer_storage(step, host, types);
  model.parts = schedule.parts;
  if (model.parts > 1) split_off_accumulation(step, model);
  model.init
      .add("ConstantFill", {}, {kIterationBlob},
           {Attribute::integers("shape", {1}), Attribute::integer("value", 0),
            Attribute::integer("dtype", netdef_number(DType::int64))})
      .device = host::DeviceOption();
  const auto optimizer_of = [&](const Gradient& gradient) -> const OptimizerSpec& {
    return gradient.parameter.optimizer != nullptr ? *gradient.parameter.optimizer : optimizer;
  };
  std::set<std::string> rates;
  for (const Gradient& gradient : step.gradients) {
    if (!rates.insert(rate_blob(gradient.parameter)).second) continue;
    step.updates.push_back(
        rate_of(gradient.parameter, optimizer_of(gradient), schedule, steps_per_epoch));
  }
  for (const Gradient& gradient : clip_gradients(step.gradients, optimizer, step.updates)) {
    std::ranges::move(updates_for(gradient, optimizer_of(gradient), host.registry(), model.init),
                      std::back_inserter(step.updates));
  }
  step.updates.push_back({"Iter", {kIterationBlob}, {kIterationBlob}});
  return step;
}

}  // namespace opdock::train
