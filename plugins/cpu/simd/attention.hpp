// The loops of attention and of rotary embeddings.
#pragma once

#include <cstdint>

namespace opdock::cpu {

// A key with such a bias has that for its score, and so no weight beside any other.
inline constexpr float kHidingBias = -1e30F;

// A softmax that takes its scores block by block.
struct RunningSoftmax {
  float peak;
  float sum;
};

struct AttentionLoops {
  // Adds the bias, which may be null, and turns the scores into exp(score - peak) for the peak so
  // far. Returns the factor that brings earlier weights to that peak.
  float (*weigh)(float* scores, const float* bias, int64_t count, RunningSoftmax& state);
  // The first is x1 c1 - x2 s1, and the second x2 c2 + x1 s2. The second halves of x and y start at
  // `half`, and those of the tables at `table_half`. y may be x.
  void (*rotate)(const float* x, const float* cosines, const float* sines, int64_t half,
                 int64_t table_half, float* y);
};

const AttentionLoops& attention_loops();

}  // namespace opdock::cpu
