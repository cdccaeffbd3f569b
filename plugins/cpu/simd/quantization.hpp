// Between floats and their quantized forms.
#pragma once

#include "opdock/dtype.hpp"

namespace opdock::cpu {

// The scales and zero points of a run of elements: one for each, or one for all.
struct QuantizedRun {
  const float* scales;
  const float* zero_points;
  bool repeats;
  float least;  // of the quantized values
  float most;
};

using QuantizationLoop = void (*)(const void* source, const QuantizedRun& run, void* target,
                                  int64_t count);

struct FloatRange {
  float least;
  float most;
};

// For integers of 8 and 16 bits, and for float32, which is not rounded. The second also takes
// int32.
QuantizationLoop quantize_loop(DType quantized);
QuantizationLoop dequantize_loop(DType quantized);
// It includes 0, and ignores NaN.
FloatRange range_with_zero(const float* x, int64_t count);

}  // namespace opdock::cpu
