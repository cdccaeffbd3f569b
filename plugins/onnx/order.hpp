// The order in which a graph's nodes can run.
#pragma once

#include "messages.hpp"

namespace opdock::onnx {

// The file's own order, as far as each node comes after those whose results it or its graphs read.
// Throws for a cycle, and for a value that is written twice.
std::vector<const NodeProto*> running_order(const GraphProto& graph);

// "the node '/fc/Gemm' (Gemm)"
std::string describe(const NodeProto& node);

}  // namespace opdock::onnx
