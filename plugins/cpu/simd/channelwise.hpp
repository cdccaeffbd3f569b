// Loops over channels-last pixels in which the channels do not mix.
#pragma once

#include "simd/fused_activation.hpp"

namespace opdock::cpu {

// Neighbouring output pixels whose windows are all cut alike by the image's edges.
struct WindowRun {
  const float* x;  // the first pixel's first tap
  float* y;
  int64_t pixels;
  int64_t channels;
  int64_t step;  // in x, from one output pixel to the next
  int64_t rows;  // of taps
  int64_t columns;
  int64_t row_stride;  // in x, from tap to tap
  int64_t column_stride;
};

struct DepthwiseTerms {
  const float* weights;  // from the first tap on; each tap has one for each channel
  int64_t weight_row_stride;
  const float* factors;
  const float* bias;
  const float* addend;  // laid out like y; may be null, or y itself
  Activation activation;
};

struct ChannelwiseLoops {
  void (*depthwise)(const WindowRun& run, const DepthwiseTerms& terms);
  // NaN wins, and the maximum of nothing is the lowest float.
  void (*maximum)(const WindowRun& run);
  void (*mean)(const WindowRun& run, float divisor);
  // y = activation(x factor + shift)
  void (*affine)(const float* x, const float* factor, const float* shift,
                 const Activation& activation, float* y, int64_t pixels, int64_t channels);
};

const ChannelwiseLoops& channelwise_loops();

}  // namespace opdock::cpu
