#include "train/run/metrics.hpp"

#include <cmath>

namespace opdock::train {
namespace {

constexpr std::pair<const char*, std::optional<double> Metrics::*> kMetricKeys[] = {
    {"loss", &Metrics::loss},
    {"accuracy", &Metrics::accuracy},
    {"rmse", &Metrics::rmse},
    {"auc", &Metrics::auc},
    {"log_loss", &Metrics::log_loss},
    {"baseline_accuracy", &Metrics::baseline_accuracy},
    {"baseline_log_loss", &Metrics::baseline_log_loss},
    {"baseline_rmse", &Metrics::baseline_rmse}};

}  // namespace

Metrics Metrics::of(const Tally& tally, Task task) {
  if (tally.weight == 0) return {};
  const double loss = tally.loss / tally.weight;
  const double score = tally.score / tally.weight;
  if (task == Task::numbers) return {.loss = loss, .rmse = std::sqrt(score)};
  return {.loss = loss, .accuracy = score};
}

std::optional<double> Metrics::named(std::string_view key) const {
  for (const auto& [name, member] : kMetricKeys) {
    if (key == name) return this->*member;
  }
  return std::nullopt;
}

void Metrics::add_to(host::Json& json, std::string_view prefix, bool has_all) const {
  for (const auto& [key, member] : kMetricKeys) {
    const std::optional<double> value = this->*member;
    if (value || has_all) json.set(concat(prefix, key), value ? host::Json(*value) : host::Json());
  }
}

host::Json Report::json() const {
  host::Json json = host::Json::object(
      {{"epoch", epoch}, {"step", step}, {"epochs_done", epochs_done}, {"ends_epoch", ends_epoch}});
  train.add_to(json, "");
  validation.add_to(json, "validation_");
  test.add_to(json, "test_");
  if (is_best) json.set("is_best", true);
  json.set("seconds", seconds);
  json.set("examples_per_second", examples_per_second);
  return json;
}

Report Report::from(const host::JsonPath& json) {
  // JSON has null for a number that is not finite.
  const auto number = [&](const std::string& key) -> std::optional<double> {
    if (!json.has(key)) return std::nullopt;
    return json[key]->is_null() ? NAN : json[key].real();
  };
  Report report{.epoch = json["epoch"].integer(1),
                .step = json["step"].integer(0),
                .epochs_done = json["epochs_done"].real(),
                .ends_epoch = json["ends_epoch"].boolean(),
                .seconds = json["seconds"].real(),
                .examples_per_second = number("examples_per_second").value_or(0)};
  for (const auto& [key, member] : kMetricKeys) {
    report.train.*member = number(key);
    report.test.*member = number(concat("test_", key));
    report.validation.*member = number(concat("validation_", key));
  }
  report.is_best = json.boolean_or("is_best", false);
  return report;
}

}  // namespace opdock::train
