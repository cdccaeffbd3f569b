#include "train/model/layer.hpp"

#include "host/core/text.hpp"
#include "host/passes/passes.hpp"
#include "host/run/session.hpp"
#include "train/pretrained/model_layer.hpp"

namespace opdock::train {

NetBuilder::NetBuilder(host::Host& host, const Schema& schema, host::Workspace& batch,
                       ParameterSet& parameters, Phase phase)
    : host_(host), schema_(schema), set_(parameters), phase_(phase) {
  for (const std::string& blob : batch.names()) {
    types_.create(blob).edit().describe(batch.get(blob).type());
  }
}

Flow NetBuilder::build(const LayerSpec& layer, std::vector<Flow> inputs) {
  layer_ = &layer;
  inputs_ = std::move(inputs);
  parameter_names_.clear();
  Flow output = layer.build(*this);
  for (const ListedParameter& listed : layer.parameters) {
    const auto is_it = [&](const std::string& name) { return matches(listed.name, name); };
    if (std::ranges::any_of(parameter_names_, is_it)) continue;
    constexpr size_t kMostShown = 12;
    if (parameter_names_.size() > kMostShown)
      parameter_names_.resize(kMostShown), parameter_names_.back() = "and more";
    fail("the layer has no parameter '", listed.name, "'; it has ",
         parameter_names_.empty() ? "none" : host::joined(parameter_names_));
  }
  layer_ = nullptr;
  return output;
}

std::string NetBuilder::name(const std::string& part) const {
  const std::string& own = layer().name;
  const bool is_reserved = own == kScoresBlob || own == kClassBlob || own == kLossBlob;
  return concat(own, is_reserved ? "/layer" : "", part.empty() ? "" : "/", part);
}

std::string NetBuilder::stored_parameter(Parameter usual, bool is_weight) {
  parameter_names_.push_back(usual.name);
  ParameterSettings common = layer().settings;
  if (!is_weight) common.fill.reset();
  if (usual.is_trained) common.apply_to(usual);
  std::string shared = common.share.empty() ? "" : concat(common.share, "_", usual.name);
  for (const ListedParameter& listed : layer().parameters) {
    if (!matches(listed.name, usual.name)) continue;
    listed.settings.apply_to(usual);
    if (!listed.settings.share.empty()) shared = listed.settings.share;
  }
  usual.name = concat(layer().name, "_", usual.name);
  usual.fill.device = layer().device;
  const Parameter& found = find_or_create(std::move(usual), shared);
  types_.create(found.name).edit().describe(found.type());
  return found.name;
}

const Parameter& NetBuilder::find_or_create(Parameter parameter, const std::string& shared) {
  const auto found = set_.positions_and_owners.find(shared.empty() ? parameter.name : shared);
  if (found != set_.positions_and_owners.end()) {
    const auto& [position, owner] = found->second;
    const Parameter& earlier = set_.parameters[position];
    require(!shared.empty() || owner == layer().name, "the name '", earlier.name, "' is taken");
    require(earlier.shape == parameter.shape, "'", earlier.name, "' has the shape ", earlier.shape,
            ", but this layer needs ", parameter.shape);
    return earlier;
  }
  if (!shared.empty()) {
    std::vector<std::string> names;
    names.reserve(set_.parameters.size());
    for (const Parameter& other : set_.parameters) names.push_back(other.name);
    fail("there is no earlier parameter '", shared, "' to share", host::suggestion(shared, names));
  }
  require(!set_.other_names.contains(parameter.name), "the name '", parameter.name,
          "' is taken, and one of the layer's parameters needs it");
  host::Workspace made;
  for (const std::string& constant : parameter.fill.inputs)
    made.link(constant, types_.at(constant));
  for (const host::Operator& op : initializers_of(parameter)) {
    infer(op, made);
    set_.init.operators.push_back(op);
  }
  require(made.get(parameter.name).type() == parameter.type(), "the initializer of '",
          parameter.name, "' gives ", made.get(parameter.name).type(), ", not ", parameter.type());
  set_.positions_and_owners[parameter.name] = {set_.parameters.size(), layer().name};
  return set_.parameters.emplace_back(std::move(parameter));
}

std::string NetBuilder::parameter(Parameter usual, bool is_weight) {
  std::string stored = stored_parameter(std::move(usual), is_weight);
  if (type_of(stored).dtype == DType::float32) return stored;
  std::string wide = stored + "/float32";
  if (types_.find(wide) == nullptr) add(cast_to(DType::float32, stored, wide));
  return wide;
}

void NetBuilder::infer(const host::Operator& op, host::Workspace& types) {
  auto alone = std::make_shared<host::Net>();
  alone->operators = {op};
  const host::Graph graph = host::analyse(
      alone, host_, types, {.fetches = op.outputs, .device = "cpu", .rewrite = false});
  for (const std::string& output : op.outputs) {
    types.create(output).edit().describe(graph.values[graph.final_values.at(output)].type);
  }
}

std::string NetBuilder::add(host::Operator op) {
  if (layer_ != nullptr) op.device = layer_->device;
  infer(op, types_);
  return net_.operators.emplace_back(std::move(op)).outputs.at(0);
}

void NetBuilder::add(host::Net& net, const std::vector<std::string>& outputs) {
  const host::Graph graph = host::analyse({std::shared_ptr<const host::Net>(), &net}, host_, types_,
                                          {.fetches = outputs, .device = "cpu", .rewrite = false},
                                          host::evaluate_operator);
  for (const std::string& output : outputs)
    types_.create(output).edit().describe(graph.values[graph.final_values.at(output)].type);
  for (host::Operator& op : std::exchange(net.operators, {})) {
    op.device = layer().device;
    net_.operators.push_back(std::move(op));
  }
}

PretrainedPart& NetBuilder::pretrained(const ModelLayerSettings& settings) {
  const std::string& owner = layer().settings.share.empty() ? layer().name : layer().settings.share;
  const auto found = std::ranges::find(set_.pretrained, owner, &PretrainedPart::name);
  if (found != set_.pretrained.end()) return *found;
  require(owner == layer().name, "there is no earlier model file '", owner, "' to share");
  auto source = settings.source != nullptr
                    ? settings.source
                    : std::make_shared<const ModelFile>(host_, settings.file);
  auto tuning = std::make_shared<const Tuning>(std::move(source), settings.tuning);
  return set_.pretrained.emplace_back(owner, std::move(tuning));
}

void NetBuilder::link(const std::string& name, host::Blob& constant) {
  set_.constants[name] = &constant;
  types_.link(name, constant);
}

void NetBuilder::bake(const std::string& blob) {
  if (phase_ == Phase::prediction) set_.baked.push_back(blob);
}

// In training an operator gets its optional outputs too, as its gradient may need them.
const host::Operator& NetBuilder::apply(host::Operator op, const std::string& first_output) {
  const host::OperatorEntry& definition = host_.registry().at(op.type);
  const bool has_modes = definition.find_attribute("is_test") != nullptr;
  if (has_modes && op.find("is_test") == nullptr) {
    op.set(host::Attribute::integer("is_test", phase_ == Phase::training ? 0 : 1));
  }
  const bool is_test = has_modes && op.find("is_test")->ints.at(0) != 0;
  for (const host::Slot& slot : definition.outputs.all()) {
    if (slot.is(OPD_SLOT_OPTIONAL) && is_test) break;
    std::string output = op.outputs.empty() ? first_output : concat(first_output, "/", slot.name);
    for (size_t input = 0; input < op.inputs.size() && !op.outputs.empty(); ++input) {
      const opd_in_place* pair = definition.find_pair(input, op.outputs.size());
      if (pair != nullptr && pair->is_required != 0) output = op.inputs[input];
    }
    op.outputs.push_back(output);
  }
  add(std::move(op));
  return net_.operators.back();
}

}  // namespace opdock::train
