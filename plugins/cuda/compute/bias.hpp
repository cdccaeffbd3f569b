// The sums that the gradients of FC and Conv need.
#pragma once

#include "opdock/kernel.hpp"
#include "opdock/standard/channels.hpp"

namespace opdock::cuda {

void sum_bias_gradient(const RunContext& c, const ChannelLayout& layout, const Tensor& dy,
                       const MutableTensor& db);

// `slices` holds `count` arrays of the size of `sum`.
void sum_slices(const RunContext& c, const float* slices, int64_t count, const MutableTensor& sum);

}  // namespace opdock::cuda
