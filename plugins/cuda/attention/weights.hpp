// The step of attention between its products: from scores to weights, and back.
#pragma once

#include "opdock/standard/attention.hpp"

namespace opdock::cuda {

// Some queries of some samples. Its arrays are samples x heads x queries x `pitch`.
struct AttentionPart {
  int64_t first_sample;
  int64_t samples;
  int64_t first_query;
  int64_t queries;
  int64_t pitch;

  float* scores;  // Q K^T, which is used up
  void* weights;  // in the dtype of Q; for float32, `scores` itself
  // Going backwards: the gradient of the weights, and that of the scores, which share memory alike.
  const float* slopes = nullptr;
  void* score_slopes = nullptr;
};

// Scales and masks the scores, and takes their softmax.
void find_weights(const RunContext& c, const AttentionSettings& settings,
                  const AttentionPart& part);

}  // namespace opdock::cuda
