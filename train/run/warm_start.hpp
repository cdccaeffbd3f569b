// Starting a job from an earlier one's model.
#pragma once

#include "train/run/replica.hpp"

namespace opdock::train {

// Gives a new replica the weights of the model in `export_path`, and the optimizer's state if a
// checkpoint of that model is beside it. Rows that the earlier tensors lack stay as they are.
void warm_start(Replica& replica, const std::string& export_path, const std::string& optimizer);

}  // namespace opdock::train
