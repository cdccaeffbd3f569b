// The gradients of the operators whose windows slide over any number of axes.
#pragma once

#include "opdock/standard/backward.hpp"

namespace opdock::cpu {

void differentiate_conv(const Backward& b);
void differentiate_transposed_conv(const Backward& b);
// Of its first input, for ConvInteger.
void differentiate_integer_conv(const Backward& b);
void differentiate_col2im(const Backward& b);
void differentiate_max_pool(const Backward& b);
void differentiate_average_pool(const Backward& b);

}  // namespace opdock::cpu
