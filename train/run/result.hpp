// What a job has achieved.
#pragma once

#include "train/run/metrics.hpp"
#include "train/stage_times.hpp"

namespace opdock::train {

struct TrainResult {
  std::vector<Report> epochs;  // the last thousand, those before a resume too
  double train_seconds = 0;    // without checking the files, evaluation, checkpoints and export
  // These two are about the model that is exported.
  std::optional<Report> best;  // with validation data
  Metrics test;
  bool has_stopped_early = false;
  int64_t parameter_count = 0;
  // Of the steps that this call took.
  int64_t steps = 0;
  StageTimes stage_times;
  bool is_stopped = false;
  bool has_two_nets = false;  // beside the bundle, which alone can hold any weights
  std::string checkpoint;     // the last that it wrote

  // Of the stage with this position in kStageNames.
  double milliseconds_per_step(size_t stage) const;
  // For a job that was not stopped.
  host::Json json(const std::string& output_folder) const;
};

}  // namespace opdock::train
