#include "train/run/position.hpp"

namespace opdock::train {

using host::Json;

void Position::finish_epoch(const Report& report) {
  constexpr size_t kMostEpochsKept = 1000;
  if (history.size() == kMostEpochsKept) history.erase(history.begin());
  history.push_back(report);
  train_seconds += seconds;
  ++epoch;
  examples = 0;
  tally = {};
  seconds = 0;
}

std::string Position::text() const {
  Json::Array reports;
  for (const Report& report : history) reports.push_back(report.json());
  return host::json_text(Json::object({{"seed", course.seed},
                                       {"batch_size", course.batch_size},
                                       {"window_bytes", course.window_bytes},
                                       {"data_checksum", course.data_checksum},
                                       {"layers_checksum", course.layers_checksum},
                                       {"epoch", epoch},
                                       {"step", step},
                                       {"examples", examples},
                                       {"weight", tally.weight},
                                       {"loss", tally.loss},
                                       {"score", tally.score},
                                       {"seconds", seconds},
                                       {"train_seconds", train_seconds},
                                       {"history", reports},
                                       {"best", best ? best->json() : Json()},
                                       {"evaluations_since_best", evaluations_since_best},
                                       {"metrics_bytes", metrics_bytes},
                                       {"training_runs", training_runs},
                                       {"evaluation_runs", evaluation_runs},
                                       {"outside_state", outside_state},
                                       {"steps_in_doubt", steps_in_doubt}}),
                         -1);
}

Position Position::from(std::string_view text, const Course& expected) {
  const Json document = host::parse_json(text);
  const host::JsonPath json(document);
  const auto require_same = [&](const char* key, uint64_t value, const char* what) {
    require(static_cast<uint64_t>(json[key].integer()) == value, "it was trained with ", what,
            "; change that back, or train without --resume");
  };
  require_same("seed", expected.seed, "another seed");
  require_same("batch_size", expected.batch_size, "another batch size");
  require_same("window_bytes", expected.window_bytes, "other shuffling");
  require_same("data_checksum", expected.data_checksum, "other data, features or classes");
  require_same("layers_checksum", expected.layers_checksum, "other layers");
  Position position{.course = expected,
                    .epoch = json["epoch"].integer(1, int64_t{1} << 32),
                    .step = json["step"].integer(0, INT64_MAX / 2),
                    .examples = json["examples"].integer(0),
                    .tally = {json["weight"].real(), json["loss"].real(),
                              json["score"]->is_null() ? NAN : json["score"].real()},
                    .seconds = json["seconds"].real(),
                    .train_seconds = json["train_seconds"].real(),
                    .metrics_bytes = json["metrics_bytes"].integer(0),
                    .training_runs = static_cast<uint64_t>(json["training_runs"].integer()),
                    .evaluation_runs = static_cast<uint64_t>(json["evaluation_runs"].integer())};
  if (json.has("outside_state")) position.outside_state = json["outside_state"].integer(0);
  position.steps_in_doubt = json.integer_or("steps_in_doubt", 0, 0, position.step);
  if (json.has("best") && !json["best"]->is_null()) position.best = Report::from(json["best"]);
  position.evaluations_since_best = json.integer_or("evaluations_since_best", 0, 0);
  for (const host::JsonPath& report : json["history"].items())
    position.history.push_back(Report::from(report));
  return position;
}

}  // namespace opdock::train
