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
  const Report& last = epochs.back();
  return Json::object({{"test_accuracy", or_null(last.test.accuracy)},
                       {"test_rmse", or_null(last.test.rmse)},
                       {"test_loss", or_null(last.test.loss)},
                       {"train_seconds", train_seconds},
                       {"loss", or_null(last.train.loss)},
                       {"parameters", parameter_count},
                       {"output_dir", output_folder},
                       {"two_nets", has_two_nets},
                       {"stage_ms", stages},
                       {"epochs", reports}});
}

}  // namespace opdock::train
