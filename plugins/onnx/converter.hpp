// From a model's graphs and functions to one net.
#pragma once

#include "messages.hpp"

namespace opdock::onnx {

inline constexpr int64_t kNewestOpset = 29;
inline constexpr int kMaxCallDepth = 64;  // of functions and graphs together
inline constexpr int64_t kMaxExpandedNodes = 1'000'000;

void convert(const ReadContext& c, const ModelProto& model);

}  // namespace opdock::onnx
