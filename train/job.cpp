#include "train/job.hpp"

#include <filesystem>

#include "host/core/text.hpp"
#include "host/files/file.hpp"
#include "train/job_layers.hpp"
#include "train/methods.hpp"

namespace opdock::train {
namespace {

using host::JsonPath;

CheckpointPolicy read_checkpoint_policy(const JsonPath& json) {
  json.allow_only({"every_epochs", "every_steps", "keep"});
  const CheckpointPolicy usual;
  return {json.integer_or("every_epochs", usual.every_epochs, 0),
          json.integer_or("every_steps", usual.every_steps, 0),
          json.integer_or("keep", usual.keep, 1)};
}

ValidationPolicy read_validation_policy(const JsonPath& json) {
  json.allow_only({"metric", "every_steps", "patience"});
  ValidationPolicy policy;
  if (json.has("metric"))
    policy.metric = kSelectionMetrics[json["metric"].choice(kSelectionMetrics)];
  policy.every_steps = json.integer_or("every_steps", 0, 0);
  policy.patience = json.integer_or("patience", 0, 0);
  return policy;
}

Job job_from(const JsonPath& json, const std::filesystem::path& path,
             const host::Registry& registry, const DataSupply& supply) {
  json.allow_only({"$schema", "description", "seed", "data", "layers", "loss", "optimizer",
                   "schedule", "checkpoints", "validation", "start_from"});
  const JsonPath data = json["data"];
  if (data->is_object() && data.has("label") && !data.has("format") && !data.has("train"))
    data.refuse("names no files: give it 'format' and 'train', or give opdock.train a table");
  Job job;
  job.seed = static_cast<uint64_t>(json.integer_or("seed", 0, 0));
  if (json.has("start_from")) job.start_from = path.parent_path() / json["start_from"].text();
  if (!supply.start_from.empty()) job.start_from = supply.start_from;
  job.load_data = parse_data_section(data, path.parent_path(), supply, job.start_from);
  job.shuffles = data.boolean_or("shuffle", job.shuffles);
  job.window_bytes = data.integer_or("shuffle_mb", job.window_bytes >> 20, 1, 1 << 20) << 20;
  job.cache_bytes = data.integer_or("cache_mb", job.cache_bytes >> 20, 0, 1 << 20) << 20;
  job.workers = static_cast<int>(data.integer_or("workers", job.workers, 0, kMostWorkers));
  job.model = {path.stem(), read_layers(json["layers"], registry, path.parent_path()),
               read_operator(json["loss"], registry)};
  job.optimizer = read_optimizer(json["optimizer"], registry);
  job.schedule = read_schedule(json["schedule"], registry);
  if (json.has("checkpoints")) job.checkpoints = read_checkpoint_policy(json["checkpoints"]);
  if (json.has("validation")) job.validation = read_validation_policy(json["validation"]);
  return job;
}

[[noreturn]] void refuse_optimizer(const JsonPath& type, const host::Registry& registry) {
  std::vector<std::string> candidates = optimizer_names();
  const std::string own = host::joined(candidates);
  for (std::string& name : registry.operator_names()) {
    if (find_optimizer(registry, name) != nullptr) candidates.push_back(std::move(name));
  }
  type.refuse(concat("is '", type.text(), "', but should be one of ", own,
                     ", or an operator of a plugin that is loaded with --plugin",
                     host::suggestion(type.text(), candidates)));
}

// With arrays, a job needs no "data".
host::Json& data_section_of(host::Json& job) {
  JsonPath(job).members();  // refuses all but an object
  if (!JsonPath(job).has("data")) job.set("data", host::Json::object());
  auto& members = std::get<host::Json::Object>(job.variant());
  return std::ranges::find_if(members, [](const auto& m) { return m.first == "data"; })->second;
}

}  // namespace

Schedule read_schedule(const JsonPath& json, const host::Registry& registry, int64_t* steps) {
  Schedule schedule;
  std::vector<std::string> keys{"rate", "warmup", "accumulate"};
  if (steps != nullptr) {
    keys.emplace_back("steps");
  } else {
    keys.insert(keys.end(), {"epochs", "batch_size", "decay_per_epoch"});
  }
  schedule.attributes = read_attributes(json, registry.at("LearningRate"), keys);
  if (json.has("base_lr")) json.refuse("takes 'rate', not 'base_lr'");
  if (steps == nullptr) {
    schedule.epochs = json["epochs"].integer(1, INT32_MAX);
    schedule.batch_size = json["batch_size"].integer(1, INT32_MAX);
  }
  schedule.rate = read_amount(json["rate"]);
  schedule.parts =
      json.integer_or("accumulate", 1, 1, steps == nullptr ? schedule.batch_size : INT32_MAX);
  if (json.has("warmup")) {
    schedule.warmup = json["warmup"].real();
    if (schedule.warmup < 0 || schedule.warmup >= 1)
      schedule.warmup = static_cast<double>(json["warmup"].integer(0, INT32_MAX));
  }
  if (steps != nullptr) {
    const std::string policy = json.text_or("policy", "");
    const bool spans_all = policy == "linear" || policy == "cosine" || policy == "poly";
    const bool needs_steps = (spans_all && !json.has("max_iter")) ||
                             (policy == "step" && !json.has("stepsize")) ||
                             (schedule.warmup > 0 && schedule.warmup < 1);
    *steps = needs_steps || json.has("steps") ? json["steps"].integer(1) : 1;
  }
  if (json.has("decay_per_epoch")) {
    if (!schedule.attributes.empty()) {
      json.refuse("takes either 'decay_per_epoch' or a policy with its settings");
    }
    schedule.decay_per_epoch = read_amount(json["decay_per_epoch"]);
  } else if (!schedule.attributes.empty() && !json.has("policy")) {
    json.refuse(
        concat("has '", schedule.attributes.front().name, "', but no 'policy' that would use it"));
  }
  return schedule;
}

OptimizerSpec read_optimizer(const JsonPath& json, const host::Registry& registry,
                             bool is_of_layer) {
  OptimizerSpec optimizer{json["type"].text()};
  const host::OperatorEntry* definition = find_optimizer(registry, optimizer.type);
  if (definition == nullptr) refuse_optimizer(json["type"], registry);
  using KeyList = std::vector<std::string>;
  optimizer.attributes =
      read_attributes(json, *definition,
                      is_of_layer ? KeyList{"type", "weight_decay", "rate"}
                                  : KeyList{"type", "weight_decay", "clip_value", "clip_norm"});
  if (const Method* method = find_method(optimizer.type)) {
    optimizer.weight_decay = method->weight_decay();
    method->complete(optimizer.attributes);
  }
  if (json.has("rate")) optimizer.rate = read_amount(json["rate"]);
  if (json.has("lr") || json.has("alpha")) json.refuse("takes its rate from the schedule");
  if (json.has("wd")) json.refuse("takes 'weight_decay', not 'wd'");
  if (json.has("weight_decay")) optimizer.weight_decay = read_amount(json["weight_decay"]);
  const auto bound = [&](const char* key) -> std::optional<float> {
    if (!json.has(key)) return std::nullopt;
    if (read_amount(json[key]) == 0) json[key].refuse("should be above 0");
    return read_amount(json[key]);
  };
  optimizer.clip_value = bound("clip_value");
  optimizer.clip_norm = bound("clip_norm");
  if (optimizer.type == kRowwiseAdagrad) return optimizer;
  // An operator that cannot be wired is refused here, before any data is read.
  host::located([&] { return json.place(); },
                [&] {
                  wire_update(*definition, optimizer.attributes, optimizer.weight_decay,
                              {"weights", "gradient", "rate", "iteration", "state/", true}, {});
                });
  return optimizer;
}

Job parse_job(std::string_view text, const std::string& path, const host::Registry& registry,
              const DataSupply& supply) {
  return host::located([&] { return path; },
                       [&] {
                         host::Json json = host::parse_json(text);
                         if (!supply.train.is_empty())
                           name_given_data(data_section_of(json), supply);
                         return job_from(JsonPath(json), path, registry, supply);
                       });
}

Job read_job(const std::string& path, const host::Registry& registry, const DataSupply& supply) {
  return parse_job(host::read_file(path, kLargestJobFile), path, registry, supply);
}

}  // namespace opdock::train
