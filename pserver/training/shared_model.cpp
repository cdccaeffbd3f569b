#include "pserver/training/shared_model.hpp"

#include "host/net/net_json.hpp"
#include "train/clipping.hpp"

namespace opdock::pserver {
namespace {

// Each push brings its rate, so a resumed job may change that and the schedule.
std::string optimizer_config_of(const train::Job& job) {
  host::Json config =
      host::Json::object({{"type", job.optimizer.type},
                          {"rate", host::Json::from_float(1)},
                          {"weight_decay", host::Json::from_float(job.optimizer.weight_decay)}});
  const host::Json net = host::net_to_json({.attributes = job.optimizer.attributes});
  if (!job.optimizer.attributes.empty()) {
    for (const auto& [name, value] : host::JsonPath(net)["args"].members())
      config.set(name, *value);
  }
  return host::json_text(config, -1);
}

std::vector<std::string> id_blobs_of(const train::Model& model, const train::Parameter& table) {
  std::vector<std::string> blobs;
  for (const host::Operator& op : model.forward.operators) {
    if (std::ranges::count(op.inputs, table.name) == 0) continue;
    const auto ids = std::ranges::find_if(model.schema.features, [&](const train::Feature& f) {
      return f.ids == table.shape[0] && std::ranges::count(op.inputs, f.name) > 0;
    });
    if (ids == model.schema.features.end()) return {};
    blobs.push_back(ids->name);
  }
  return blobs;
}

host::Operator scheduled_rate(const train::TrainingStep& whole, const train::Schedule& schedule) {
  host::Operator op = whole.updates.front();
  op.set(host::Attribute::real("base_lr", schedule.rate));
  op.outputs = {kScheduledRateBlob};
  op.device = host::DeviceOption();
  return op;
}

}  // namespace

SharedModel::SharedModel(train::Model& model, const train::TrainingStep& whole,
                         const train::Job& job)
    : step(whole.backward) {
  std::erase_if(model.init.operators, [](const host::Operator& op) {
    const std::string& blob = op.outputs.front();
    return blob.starts_with("optimizer/") && blob != train::kIterationBlob;
  });
  // These keep their places, as a fill's position is the key of its random numbers.
  for (host::Operator& op : model.init.operators) {
    if (op.type == "cast_storage") op.set(host::Attribute::text("stype", "dense"));
  }
  const std::string config = optimizer_config_of(job);
  for (const auto& [parameter, blob, storage] :
       train::clip_gradients(whole.gradients, job.optimizer, step.operators)) {
    require(parameter.optimizer == nullptr && job.optimizer.type != train::kRowwiseAdagrad,
            "a parameter server takes one optimizer for all layers, and not ",
            train::kRowwiseAdagrad);
    const bool is_table = storage == Storage::row_sparse;
    parameters.push_back(
        {parameter,
         ParameterSpec{parameter.name, DType::float32, parameter.shape, is_table, config,
                       parameter.rate_multiplier, parameter.decay_multiplier},
         blob, is_table ? id_blobs_of(model, parameter) : std::vector<std::string>()});
    if (std::ranges::count(step.outputs, blob) == 0) step.outputs.push_back(blob);
  }
  step.operators.push_back(scheduled_rate(whole, job.schedule));
  step.outputs.emplace_back(kScheduledRateBlob);
}

std::vector<ParameterSpec> SharedModel::specs() const {
  std::vector<ParameterSpec> list;
  list.reserve(parameters.size());
  for (const SharedParameter& shared : parameters) list.push_back(shared.spec);
  return list;
}

}  // namespace opdock::pserver
