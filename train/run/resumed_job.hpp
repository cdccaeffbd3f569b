// A run keeps the rules for reading data that it began with.
#pragma once

#include "train/job.hpp"

namespace opdock::train {

// The job, which reads its data as version 1 of features.json has it if only that gives the
// examples that the newest checkpoint in its output folder was trained on.
Job resumed_job(host::Host& host, Job job, const std::string& output_folder);

}  // namespace opdock::train
