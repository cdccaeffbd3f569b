// PyTorch's exporter stores parameters of equal values once, and drops all their names but one.
// They would then train as one weight. Its notes in the file still tell which node has read which.
#pragma once

#include "messages.hpp"

namespace opdock::onnx {

// Gives each such parameter its name back, through an Identity of the stored one.
void restore_parameters(GraphProto& graph);

}  // namespace opdock::onnx
