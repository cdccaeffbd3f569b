// Runs a job: trains, evaluates and exports.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "host/host.hpp"
#include "host/passes/options.hpp"
#include "train/job.hpp"

namespace opdock::train {

struct Progress {
  int64_t epoch = 0;  // from 1
  int64_t epochs = 0;
  int64_t step = 0;  // done in this epoch
  int64_t steps = 0;
  double loss = 0;  // the mean so far in this epoch
  double seconds = 0;
  double examples_per_second = 0;
  bool is_evaluated = false;  // the epoch's last report
  std::optional<double> test_accuracy;
};

struct TrainResult {
  std::vector<Progress> epochs;
  double train_seconds = 0;  // without reading, evaluation and export
  int64_t parameter_count = 0;
};

struct TrainOptions {
  std::string output_folder;
  host::PlanOptions plan;                       // fetches and seed are the trainer's
  std::function<void(const Progress&)> report;  // after every step and every evaluation
};

TrainResult run_job(host::Host& host, const Job& job, const TrainOptions& options);

}  // namespace opdock::train
