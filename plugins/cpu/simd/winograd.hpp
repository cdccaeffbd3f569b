// The transforms of Winograd's F(2 x 2, 3 x 3) and F(4 x 4, 3 x 3), on channels-last images.
#pragma once

#include "simd/fused_activation.hpp"

namespace opdock::cpu {

// The outputs of one tile, or of as much of it as lies in the image.
struct WinogradOutput {
  float* y;
  const float* addend;  // laid out like y; may be null, or y itself
  const float* factors;
  const float* bias;
  int64_t channels;
  int64_t rows;
  int64_t columns;
  int64_t pixel_stride;
  int64_t row_stride;
  Activation activation;
};

// A tile of side m reads (m + 2)^2 pixels, and has as many planes, which are `plane_stride` apart.
struct WinogradLoops {
  void (*transform_input)(const float* const* pixels, int64_t channels, float* planes,
                          int64_t plane_stride);
  // Overwrites the planes. It writes no outputs, and gives false, if several of a filter's are so
  // far below the others that they may be mere rounding errors.
  bool (*transform_output)(float* planes, int64_t plane_stride, const WinogradOutput& output);
  // For each pixel, the sum of the squares of its channels times their scales.
  void (*measure)(const float* x, const float* scales, int64_t pixels, int64_t channels,
                  float* energies);
};

const WinogradLoops& winograd_loops(int tile_side);

}  // namespace opdock::cpu
