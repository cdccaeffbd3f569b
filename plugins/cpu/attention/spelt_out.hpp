// Attention and its gradient as simpler operators, for all that the tiled kernels do not serve.
#pragma once

#include "opdock/expansion.hpp"

namespace opdock::cpu {

// A mask of bools becomes one of zeros and -infinity.
const char* additive_mask(const Expansion& e, const char* mask, DType dtype);

void spell_out_attention(const Expansion& e);
void spell_out_attention_backward(const Expansion& e);

}  // namespace opdock::cpu
