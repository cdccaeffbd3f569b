// How far a job has come: what a checkpoint holds beside the blobs.
#pragma once

#include <vector>

#include "train/run/metrics.hpp"

namespace opdock::train {

// What decides the order of the examples and the random numbers, so a resumed job must keep it.
struct Course {
  uint64_t seed = 0;
  int64_t batch_size = 0;
  int64_t window_bytes = 0;  // 0 without shuffling
  uint64_t data_checksum = 0;
  uint64_t layers_checksum = 0;  // without their attributes
};

struct Position {
  Course course;
  int64_t epoch = 1;
  int64_t step = 0;  // done since the job began
  // In this epoch.
  int64_t examples = 0;
  Tally tally;
  double seconds = 0;

  double train_seconds = 0;     // of the finished epochs
  std::vector<Report> history;  // the last of those
  std::optional<Report> best;   // on the validation data; its step has a checkpoint
  int64_t evaluations_since_best = 0;
  int64_t metrics_bytes = 0;
  // These key the nets' random streams.
  uint64_t training_runs = 0;
  uint64_t evaluation_runs = 0;
  // See Team.
  uint64_t outside_state = 0;
  int64_t steps_in_doubt = 0;

  void finish_epoch(const Report& report);
  std::string text() const;
  // Throws unless the text's course is `expected`.
  static Position from(std::string_view text, const Course& expected);
};

}  // namespace opdock::train
