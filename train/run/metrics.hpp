// What is measured of a model.
#pragma once

#include <optional>

#include "host/files/json.hpp"
#include "train/data/examples.hpp"

namespace opdock::train {

// Sums over examples, or over predicted tokens.
struct Tally {
  double weight = 0;
  double loss = 0;
  double score = 0;  // right classes, or for numbers the mean squared errors

  Tally& operator+=(const Tally& other) {
    weight += other.weight;
    loss += other.loss;
    score += other.score;
    return *this;
  }
};

struct Metrics {
  std::optional<double> loss;
  std::optional<double> accuracy;  // from 0 to 1
  std::optional<double> rmse;
  // Only an evaluation gives these.
  std::optional<double> auc;
  std::optional<double> log_loss;
  // Of the best answer that ignores the features.
  std::optional<double> baseline_accuracy;
  std::optional<double> baseline_log_loss;
  std::optional<double> baseline_rmse;

  std::optional<double> named(std::string_view key) const;
  // Adds each to an object, with the prefix before its key. `has_all` gives null for those it
  // lacks.
  void add_to(host::Json& json, std::string_view prefix, bool has_all = false) const;

  static Metrics of(const Tally& tally, Task task);
};

// A line of metrics.jsonl.
struct Report {
  int64_t epoch = 0;  // from 1
  int64_t step = 0;   // done since the job began
  double epochs_done = 0;
  bool ends_epoch = false;
  // Of the whole epoch if it ends one, or else since the last report.
  Metrics train;
  double seconds = 0;
  double examples_per_second = 0;
  Metrics test;
  Metrics validation;
  bool is_best = false;  // so far, on the validation data

  host::Json json() const;
  static Report from(const host::JsonPath& json);
};

}  // namespace opdock::train
