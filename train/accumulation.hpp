// Gradient accumulation: one update from several passes, each of which needs less memory.
#pragma once

#include "train/optimizer.hpp"

namespace opdock::train {

// Multiplies the gradient of the loss, and with it all others, by a scalar blob.
void scale_gradients(host::Net& backward, const std::string& factor);

// Moves the step's backward net to the model, where it adds to the sums of the gradients. The step
// then takes those sums as its gradients, and clears them.
void split_off_accumulation(TrainingStep& step, Model& model);

}  // namespace opdock::train
