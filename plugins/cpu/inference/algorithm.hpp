// The ways to compute a convolution with constant filters on channels-last images.
#pragma once

#include <memory>

#include "fused/program.hpp"
#include "opdock/kernel.hpp"
#include "opdock/standard/convolution.hpp"
#include "simd/fused_activation.hpp"

namespace opdock::cpu {

// Filters in either order.
struct Filters {
  const float* weights;
  int64_t channels;
  int64_t taps;
  Order order;

  // Within one filter.
  int64_t position(int64_t channel, int64_t tap) const {
    return order == Order::nchw ? channel * taps + tap : tap * channels + channel;
  }
  float at(int64_t filter, int64_t channel, int64_t tap) const {
    return weights[filter * channels * taps + position(channel, tap)];
  }
};

// y = steps(activation(convolution(x) factors + bias + addend)). The factors are not folded into
// the filters: rounded products would no longer cancel where the filters do.
struct ConvOperands {
  const float* x;
  Filters filters;
  const float* packed;  // the same
  const float* factors;
  const float* bias;
  const float* addend;  // may be null, or y itself
  Activation activation;
  float* y;
  const ProgramRun* steps;  // may be null

  // Runs the steps on a block of y whose rows are `width` apart.
  void finish(const float* block, int64_t rows, int64_t columns, int64_t width, int worker) const {
    if (steps != nullptr)
      steps->compute_block(block - y, rows, columns, width, block, width, worker);
  }
};

// Packing depends on the filters' shape alone, so one instance serves images of any size.
class ConvAlgorithm {
 public:
  virtual ~ConvAlgorithm() = default;
  virtual const char* name() const = 0;
  virtual int64_t packed_size(const ConvShape& shape) const = 0;
  virtual void pack(const ConvShape& shape, const Filters& filters, float* packed) const = 0;
  virtual void run(const RunContext& c, const ConvShape& shape, const ConvOperands& operands) = 0;
};

// If it rounds to bfloat16, there must be one group or an even number of channels in each.
std::unique_ptr<ConvAlgorithm> make_direct(bool rounds);
// For one channel and one filter in each group.
std::unique_ptr<ConvAlgorithm> make_depthwise();
// Computes the listed pixels of the output, counted over the batch, from some of the unpacked
// filters of one group.
void convolve_pixels(const RunContext& c, const ConvShape& shape, const ConvOperands& operands,
                     std::span<const int64_t> pixels, int64_t first_filter, int64_t filters);
// For one group of 3 x 3 filters, with stride and dilation 1. The tile's side is 2 or 4.
std::unique_ptr<ConvAlgorithm> make_winograd(int tile_side);

}  // namespace opdock::cpu
