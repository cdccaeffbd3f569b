// The CPU's kernels of Attention.
#pragma once

#include "attention/heads.hpp"
#include "opdock/kernel.hpp"

namespace opdock::cpu {

inline float whole_scale(const RunContext& c, const AttentionSettings& settings,
                         int64_t head_size) {
  return settings.scale_for(head_size) * (c.has_input(kFactor) ? *c.in<float>(kFactor) : 1);
}

// For float32 without the scores. It may round the factors of its products to bfloat16.
void attend(const RunContext& c, const AttentionSettings& settings, bool may_round);
// The gradients of Q, K and V, for float32 without a softcap.
void attend_backward(const RunContext& c, const AttentionSettings& settings);

}  // namespace opdock::cpu
