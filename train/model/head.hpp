// The end of a model's nets: from the last layer to the loss and the predictions.
#pragma once

#include "train/model/layer.hpp"

namespace opdock::train {

inline constexpr const char* kSoftmaxLoss = "SoftmaxWithLoss";
inline constexpr const char* kLogisticLoss = "SigmoidCrossEntropyWithLogits";

// Adds `loss`, an operator without inputs and outputs, and the means of the `extra_losses`, unless
// the net is for prediction. Returns the net's outputs.
std::vector<std::string> add_head(NetBuilder& b, const Flow& last, host::Operator loss,
                                  const std::vector<std::string>& extra_losses);

bool takes_logits(const host::Operator& loss);
// The softmax or the sigmoid whose results the blob holds, or null.
const host::Operator* squashing_of(const host::Net& net, std::string blob);
// Throws if the loss takes logits, but `blob` is a Sigmoid's or a Softmax's output.
void refuse_squashed_logits(const host::Net& net, const std::string& blob,
                            const host::Operator& loss);

}  // namespace opdock::train
