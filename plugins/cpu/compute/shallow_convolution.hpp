// Convolution of images with few channels, which come first. A block of pixels is unfolded into a
// row for each element of a filter, so that vectors run along the pixels and nothing is transposed.
#pragma once

#include "opdock/kernel.hpp"
#include "opdock/standard/convolution.hpp"

namespace opdock::cpu {

bool is_shallow(const ConvShape& shape);

// The bias may be null.
void convolve_shallow(const RunContext& c, const ConvShape& shape, const float* x, const float* w,
                      const float* bias, float* y);

// Any of the three results may be null.
void differentiate_shallow(const RunContext& c, const ConvShape& shape, const float* x,
                           const float* w, const float* dy, float* dx, float* dw, float* db);

}  // namespace opdock::cpu
