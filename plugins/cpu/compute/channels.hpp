// Per-channel sums and maps over tensors of one layout.
#pragma once

#include "compute/moments.hpp"
#include "opdock/standard/channels.hpp"

namespace opdock::cpu {

// What was computed: (x - mean) inverse scale + bias.
struct Standardisation {
  const float* x;
  const float* mean;
  const float* inverse;
  const float* scale;
  bool has_own_statistics;  // mean and inverse are those of x
};

class Channels : public ChannelLayout {
 public:
  Channels(const RunContext& c, const ChannelLayout& layout) : ChannelLayout(layout), c_(c) {}

  float samples() const { return static_cast<float>(outer * inner); }
  float* vector() const { return c_.scratch<float>(channels); }

  // One for each channel, in scratch memory.
  const Moments* moments(const float* x) const;

  // result = (x - mean) scale + bias, with the moments' whole means.
  void standardise(const float* x, const Moments* moments, const float* scale, const float* bias,
                   float* result) const;

  // result = (x - mean) scale + shift, and with y also + factor y
  void normalise(const float* x, const float* mean, const float* scale, const float* shift,
                 float* result, const float* y = nullptr, const float* factor = nullptr) const;

  // dx may be dy.
  void differentiate(const Standardisation& forward, const float* dy, float* dx, float* dscale,
                     float* dbias) const;

 private:
  void sum(const float* x, float* sums) const;
  // Those of some rows, where the channels are last. `sums` has room for two rows.
  void take_column_moments(const float* x, int64_t rows, float* sums, Moments* moments) const;
  // The sums of y (x - mean).
  void sum_centred(const float* y, const float* x, const float* mean, float* sums) const;

  const RunContext& c_;
};

}  // namespace opdock::cpu
