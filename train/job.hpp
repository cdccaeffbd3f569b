// A job: data, a model and how to train it. docs/job-files.md describes the file's keys.
#pragma once

#include "host/files/json.hpp"
#include "train/data/batch_stream.hpp"
#include "train/formats/data_section.hpp"
#include "train/optimizer.hpp"
#include "train/run/selection.hpp"

namespace opdock::train {

inline constexpr int64_t kLargestJobFile = 1 << 24;

struct CheckpointPolicy {
  int64_t every_epochs = 1;  // 0 for never
  int64_t every_steps = 0;
  int64_t keep = 3;
};

struct Job {
  ModelSpec model;  // a file's job is named as the file, without its extension
  uint64_t seed = 0;
  DataLoader load_data;
  bool shuffles = true;
  int64_t window_bytes = StreamOptions().window_bytes;
  int64_t cache_bytes = 32 << 20;  // training data that parses to no more than this is kept
  int workers = StreamOptions().workers;
  OptimizerSpec optimizer;
  Schedule schedule;
  CheckpointPolicy checkpoints;
  std::optional<ValidationPolicy> validation;
  std::string start_from;  // an earlier job's export, if any
};

// Checks every key, and every operator's attributes against its definition.
Job read_job(const std::string& path, const host::Registry& registry,
             const DataSupply& supply = {});
// The same from its text. `path` gives the job its name, and is what its files are relative to.
Job parse_job(std::string_view text, const std::string& path, const host::Registry& registry,
              const DataSupply& supply = {});

// With `steps` it is that of a caller who brings the batches, and may tell the number of updates.
Schedule read_schedule(const host::JsonPath& json, const host::Registry& registry,
                       int64_t* steps = nullptr);
// A job's section of that name, or a layer's.
OptimizerSpec read_optimizer(const host::JsonPath& json, const host::Registry& registry,
                             bool is_of_layer = false);

}  // namespace opdock::train
