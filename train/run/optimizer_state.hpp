// Whether a checkpoint's optimizer state means what a job takes it for.
#pragma once

#include "train/job.hpp"
#include "train/run/checkpoint.hpp"

namespace opdock::train {

void require_same_optimizer(host::Host& host, const Checkpoint& checkpoint, const Job& job);

}  // namespace opdock::train
