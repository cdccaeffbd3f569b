#include "train/run/result.hpp"

namespace opdock::train {

using host::Json;

double TrainResult::milliseconds_per_step(size_t stage) const {
  return 1e3 * stage_times.seconds[stage] / static_cast<double>(std::max<int64_t>(steps, 1));
}

Json TrainResult::json(const std::string& output_folder) const {
  const auto or_null = [](std::optional<double> number) { return number ? Json(*number) : Json(); };
  Json::Array reports;
  reports.reserve(epochs.size());
  for (const Report& epoch : epochs) reports.push_back(epoch.json());
  Json stages = Json::object();
  for (size_t i = 0; i < kStageNames.size(); ++i) {
    stages.set(std::string(kStageNames[i]), milliseconds_per_step(i));
  }
  Json json = Json::object();
  test.add_to(json, "test_", true);
  (best ? best->validation : Metrics()).add_to(json, "validation_", true);
  // A job can stop early within its first epoch.
  const Report& last = epochs.empty() ? best.value() : epochs.back();
  json.set("best", best ? best->json() : Json());
  json.set("stopped_early", has_stopped_early);
  json.set("train_seconds", train_seconds);
  json.set("loss", or_null(last.train.loss));
  json.set("parameters", parameter_count);
  json.set("output_dir", output_folder);
  json.set("two_nets", has_two_nets);
  json.set("stage_ms", std::move(stages));
  json.set("epochs", std::move(reports));
  return json;
}

}  // namespace opdock::train
