// Runs a job: trains, evaluates, checkpoints and exports.
#pragma once

#include <atomic>
#include <functional>

#include "train/job.hpp"
#include "train/run/result.hpp"
#include "train/team.hpp"

namespace opdock::train {

// How often a report is made within an epoch. With neither, twenty times in each.
struct ReportInterval {
  int64_t steps = 0;
  double seconds = 0;
};

struct Progress {
  int64_t epoch = 0;  // from 1
  int64_t epochs = 0;
  int64_t step = 0;  // done in this epoch
  int64_t steps = 0;
  // In this epoch so far.
  double loss = 0;
  double seconds = 0;
  double examples_per_second = 0;
};

struct TrainOptions {
  std::string output_folder;
  host::PlanOptions plan;  // fetches and seed are the trainer's
  bool resumes = false;
  bool discards = false;  // an earlier run in the folder, which is otherwise set aside
  ReportInterval report_interval;
  // Once it is true, the job saves a checkpoint after its step, and ends.
  const std::atomic<bool>* stop = nullptr;
  Team* team = nullptr;

  // All are optional. The first is given the checkpoint that the job goes on from, or nothing.
  std::function<void(const std::string&)> on_start;
  std::function<void(const Progress&)> on_step;
  std::function<void(const Report&)> on_report;
};

TrainResult run_job(host::Host& host, const Job& job, const TrainOptions& options);

}  // namespace opdock::train
