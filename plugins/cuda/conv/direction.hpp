#pragma once

namespace opdock::cuda {

// What a pass of a convolution finds: its output, the filters' gradient, or the input's.
enum class ConvDirection { forward, filter, data };

}  // namespace opdock::cuda
