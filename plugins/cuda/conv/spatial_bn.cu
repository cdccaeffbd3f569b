// Statistics are summed in double precision and about each channel's first value, so that they stay
// accurate where the mean is far larger than the spread.
#include "compute/channel_map.hpp"
#include "compute/channel_sums.hpp"
#include "compute/float_list.hpp"
#include "conv/engines.hpp"
#include "conv/spatial_bn.hpp"
#include "opdock/cuda/fault.hpp"

namespace opdock::cuda {
namespace {

// (x - mean) on_x + dy on_dy + shift. The forward pass has no dy.
struct alignas(16) ChannelTerms {
  float mean;
  float on_x;
  float on_dy;
  float shift;
};

struct Normalise {
  const ChannelTerms* terms;
  bool has_dy;

  __device__ float operator()(int64_t channel, float x, float dy) const {
    const ChannelTerms t = terms[channel];
    return (x - t.mean) * t.on_x + (has_dy ? dy * t.on_dy + t.shift : t.shift);
  }
};

// What the passes over one batch share. Inputs 3 and 4 are statistics in both operators.
struct Batch {
  BatchNormSettings settings;
  ChannelLayout layout;
  float samples;
  FloatList scale;
  FloatList mean;
  FloatList spread;  // the running variance, or the gradient's saved inverse deviation
  const opd_run_record* record;

  Batch(const RunContext& c, const BatchNormSettings& given)
      : settings(given),
        layout(ChannelLayout::of(c.input(0).shape(), given.order)),
        samples(static_cast<float>(layout.outer * layout.inner)),
        scale(FloatList::of(c.input(1))),
        mean(FloatList::of(c.input(3))),
        spread(FloatList::of(c.input(4))),
        record(record_of(c)) {}

  __device__ double average(double sum) const {
    return samples == 0 ? 0 : sum / static_cast<double>(layout.outer * layout.inner);
  }
  __device__ float inverse_deviation(double variance) const {
    return static_cast<float>(1 / sqrt(variance + settings.epsilon));
  }
};

// The outputs of SpatialBN in training.
struct Statistics {
  FloatList running_mean;
  FloatList running_variance;
  FloatList saved_mean;
  FloatList saved_inverse;

  explicit Statistics(const RunContext& c)
      : running_mean(FloatList::of(c.output(1))),
        running_variance(FloatList::of(c.output(2))),
        saved_mean(FloatList::of(c.output(3))),
        saved_inverse(FloatList::of(c.output(4))) {}

  // The variance is the biased one. One sample says nothing about it.
  __device__ void update(const Batch& batch, int64_t k, float mean, float variance) const {
    const float n = batch.samples;
    if (n == 0 || has_fault(batch.record)) return;
    running_mean.set(k, batch.settings.blend(running_mean[k], mean));
    if (n > 1)
      running_variance.set(k, batch.settings.blend(running_variance[k], variance * (n / (n - 1))));
  }
};

// The sums of x - centre, and of its squares.
struct Deviations {
  double sum;
  double squares;

  __device__ Deviations operator+(const Deviations& other) const {
    return {sum + other.sum, squares + other.squares};
  }
};

template <class T>
struct Deviation {
  const T* x;
  int64_t inner;

  __device__ double centre(int64_t channel) const { return widen(x[channel * inner]); }
  __device__ Deviations operator()(int64_t channel, int64_t offset) const {
    const double distance = widen(x[offset]) - centre(channel);
    return {distance, distance * distance};
  }
};

template <class T>
struct FinishMoments {
  Batch batch;
  Deviation<T> deviation;
  Statistics statistics;
  FloatList bias;
  ChannelTerms* terms;

  __device__ void operator()(int64_t k, const Deviations& sums) const {
    const double offset = batch.average(sums.sum);
    const double mean = batch.samples == 0 ? 0 : deviation.centre(k) + offset;
    const double variance = Larger{}(batch.average(sums.squares) - offset * offset, 0.0);
    const auto rounded = static_cast<float>(mean);
    const float inverse = batch.inverse_deviation(variance);
    statistics.saved_mean.set(k, rounded);
    statistics.saved_inverse.set(k, inverse);
    statistics.update(batch, k, rounded, static_cast<float>(variance));
    const float on_x = batch.scale[k] * inverse;
    terms[k] = {rounded, on_x, 0, bias[k] - static_cast<float>(mean - rounded) * on_x};
  }
};

__global__ void read_running_statistics_kernel(Batch batch, FloatList bias, ChannelTerms* terms) {
  for (const int64_t k : grid_range(batch.layout.channels)) {
    terms[k] = {batch.mean[k], batch.scale[k] * batch.inverse_deviation(batch.spread[k]), 0,
                bias[k]};
  }
}

__global__ void update_running_statistics_kernel(Batch batch, Statistics statistics) {
  for (const int64_t k : grid_range(batch.layout.channels)) {
    const float deviation = 1 / statistics.saved_inverse[k];
    const float variance = Larger{}(deviation * deviation - batch.settings.epsilon, 0.0F);
    statistics.update(batch, k, statistics.saved_mean[k], variance);
  }
}

struct SlopeSums {
  float plain;
  float centred;  // each times x - mean
  float offsets;  // x - mean alone, which shows what the saved mean has lost in rounding

  __device__ SlopeSums operator+(const SlopeSums& other) const {
    return {plain + other.plain, centred + other.centred, offsets + other.offsets};
  }
};

template <class T>
struct Slope {
  const T* x;
  const T* dy;
  FloatList mean;

  __device__ SlopeSums operator()(int64_t channel, int64_t offset) const {
    const float slope = widen(dy[offset]);
    const float distance = widen(x[offset]) - mean[channel];
    return {slope, slope * distance, distance};
  }
};

struct FinishSlopes {
  Batch batch;
  FloatList dscale;
  FloatList dbias;
  ChannelTerms* terms;

  __device__ void operator()(int64_t k, const SlopeSums& sums) const {
    const bool is_test = batch.settings.is_test;
    const float inverse = is_test ? batch.inverse_deviation(batch.spread[k]) : batch.spread[k];
    const float on_dy = batch.scale[k] * inverse;
    // Running statistics do not depend on X.
    const float share = is_test ? 0 : static_cast<float>(batch.average(-on_dy));
    const float remainder = is_test ? 0 : static_cast<float>(batch.average(sums.offsets));
    const float along = (sums.centred - remainder * sums.plain) * inverse;
    const float on_x = share * inverse * along;
    terms[k] = {batch.mean[k], on_x, on_dy, share * sums.plain - remainder * on_x};
    dscale.set(k, along);
    dbias.set(k, sums.plain);
  }
};

}  // namespace

void SpatialBN::run(const RunContext& c) const {
  const Batch batch(c, *this);
  const FloatList bias = FloatList::of(c.input(2));
  auto* terms = scratch<ChannelTerms>(c, batch.layout.channels);
  if (is_test) {
    launch(c, read_running_statistics_kernel, blocks_for(c, batch.layout.channels), batch, bias,
           terms);
  } else {
    visit_floats(c.input(0).dtype(), [&]<class T>(T) {
      const Deviation<T> deviation{in<T>(c, 0), batch.layout.inner};
      sum_channels<Deviations>(c, batch.layout, deviation,
                               FinishMoments<T>{batch, deviation, Statistics(c), bias, terms});
    });
  }
  map_channels(c, batch.layout, Normalise{terms, false}, c.input(0), nullptr, c.output(0));
}

void SpatialBN::update_running_statistics(const RunContext& c) const {
  const Batch batch(c, *this);
  launch(c, update_running_statistics_kernel, blocks_for(c, batch.layout.channels), batch,
         Statistics(c));
}

void SpatialBNGradient::run(const RunContext& c) const {
  const Batch batch(c, *this);
  const Tensor dy = c.input(2);
  auto* terms = scratch<ChannelTerms>(c, batch.layout.channels);
  visit_floats(dy.dtype(), [&]<class T>(T) {
    sum_channels<SlopeSums>(
        c, batch.layout, Slope<T>{in<T>(c, 0), in<T>(c, 2), batch.mean},
        FinishSlopes{batch, FloatList::of(c.output(1)), FloatList::of(c.output(2)), terms});
  });
  map_channels(c, batch.layout, Normalise{terms, true}, c.input(0), &dy, c.output(0));
}

void add_spatial_bn(Registry& r) {
  add_to_engine<SpatialBN>(r, kNative, "SpatialBN", {kFloats});
  add_to_engine<SpatialBNGradient>(r, kNative, "SpatialBNGradient", {kFloats});
}

}  // namespace opdock::cuda
