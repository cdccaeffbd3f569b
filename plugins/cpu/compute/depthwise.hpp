// Convolution with one channel and one filter in each group, whose filters need not be constant.
#pragma once

#include "opdock/kernel.hpp"
#include "opdock/standard/convolution.hpp"

namespace opdock::cpu {

bool is_plain_depthwise(const ConvShape& shape);

// The bias may be null.
void convolve_depthwise(const RunContext& c, const ConvShape& shape, const float* x, const float* w,
                        const float* bias, float* y);

// Any of the three results may be null.
void differentiate_depthwise(const RunContext& c, const ConvShape& shape, const float* x,
                             const float* w, const float* dy, float* dx, float* dw, float* db);

}  // namespace opdock::cpu
