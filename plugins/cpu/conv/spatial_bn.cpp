// Batch normalization.
#include <cmath>

#include "compute/channels.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/batch_norm.hpp"

namespace opdock::cpu {
namespace {

struct Settings : BatchNormSettings {
  using BatchNormSettings::BatchNormSettings;

  float inverse_deviation(double variance) const {
    return static_cast<float>(1 / std::sqrt(variance + epsilon));
  }
};

Shape expect_channel_vectors(const InferContext& c, std::initializer_list<int> inputs) {
  const int64_t channels = ChannelLayout::of(c.shape(0), order_of(c)).channels;
  for (const int input : inputs) c.expect_count(input, channels, "one for each channel");
  return {channels};
}

struct SpatialBN : Settings {
  using Settings::Settings;

  static void infer(const InferContext& c) {
    const Shape vector = expect_channel_vectors(c, {1, 2, 3, 4});
    const int outputs = c.flag("is_test") ? 1 : 5;
    require(c.output_count() == outputs, "with is_test=", c.integer("is_test"), " it has ", outputs,
            " output(s)");
    c.output_like(0, 0);
    c.output_like(1, 3);
    c.output_like(2, 4);
    c.output(3, c.dtype(0), vector);
    c.output(4, c.dtype(0), vector);
  }

  void run(const RunContext& c) const {
    const Channels image(c, ChannelLayout::of(c.input(0).shape(), order));
    const Moments* moments = is_test ? nullptr : take_statistics(c, image);
    float* scale = image.vector();
    for (int64_t k = 0; k < image.channels; ++k) {
      scale[k] =
          c.in<float>(1)[k] * (is_test ? inverse_deviation(c.in<float>(4)[k]) : c.out<float>(4)[k]);
    }
    is_test
        ? image.normalise(c.in<float>(0), c.in<float>(3), scale, c.in<float>(2), c.out<float>(0))
        : image.standardise(c.in<float>(0), moments, scale, c.in<float>(2), c.out<float>(0));
  }

  const Moments* take_statistics(const RunContext& c, const Channels& image) const {
    const Moments* moments = image.moments(c.in<float>(0));
    for (int64_t k = 0; k < image.channels; ++k) {
      const Moments& m = moments[k];
      // One sample says nothing about the variance.
      if (m.count > 0) c.out<float>(1)[k] = blend(c.out<float>(1)[k], m.centre());
      if (m.count > 1)
        c.out<float>(2)[k] =
            blend(c.out<float>(2)[k], static_cast<float>(m.squares / (m.count - 1)));
      c.out<float>(3)[k] = m.centre();
      c.out<float>(4)[k] = inverse_deviation(m.variance());
    }
    return moments;
  }
};

// X, scale, dY, mean, and the inverse deviation, or with is_test the variance
struct SpatialBNGradient : Settings {
  using Settings::Settings;

  static void infer(const InferContext& c) {
    const Shape vector = expect_channel_vectors(c, {1, 3, 4});
    c.expect_like(2, 0);
    c.output_like(0, 0);
    c.output(1, c.dtype(0), vector);
    c.output(2, c.dtype(0), vector);
  }

  void run(const RunContext& c) const {
    const Channels image(c, ChannelLayout::of(c.input(0).shape(), order));
    float* inverse = image.vector();
    for (int64_t k = 0; k < image.channels; ++k) {
      inverse[k] = is_test ? inverse_deviation(c.in<float>(4)[k]) : c.in<float>(4)[k];
    }
    image.differentiate({c.in<float>(0), c.in<float>(3), inverse, c.in<float>(1), !is_test},
                        c.in<float>(2), c.out<float>(0), c.out<float>(1), c.out<float>(2));
  }
};

}  // namespace

void add_spatial_bn(Registry& r) {
  r.define("SpatialBN",
           "Batch normalization: each channel is standardised, then scaled and shifted.")
      .input("X", "N x C x extent, or channels last.")
      .input("scale", "One for each channel.")
      .input("bias", "One for each channel.")
      .input("mean", "The running mean.")
      .input("var", "The running variance, unbiased.")
      .output("Y", "The shape of X.")
      .output("mean", "In training, as are all that follow.", kOptional)
      .output("var", "The running variance, updated.", kOptional)
      .output("saved_mean", "The batch's.", kOptional)
      .output("saved_inv_std", "1 over the batch's standard deviation.", kOptional)
      .with(Settings::declare)
      .may_run_in_place(0, 0)
      .updates_in_place(3, 1)
      .updates_in_place(4, 2)
      .in_any_order()
      .infer(SpatialBN::infer)
      .gradient([](const GradientContext& g) {
        const bool has_saved = g.output_count() == 5;
        g.emit("SpatialBNGradient",
               {g.input(0), g.input(1), g.output_gradient(0), has_saved ? g.output(3) : g.input(3),
                has_saved ? g.output(4) : g.input(4)},
               {g.input_gradient(0), g.input_gradient(1), g.input_gradient(2)});
      });
  r.kernel<SpatialBN>("SpatialBN", {kFloat32});

  r.define("SpatialBNGradient", "The gradient of SpatialBN.")
      .input("X", "As for the forward operator.")
      .input("scale", "As for the forward operator.")
      .input("dY", "The gradient of the result.")
      .input("saved_mean", "With is_test, the running mean.")
      .input("saved_inv_std", "With is_test, the running variance.")
      .output("dX", "The gradient of X.")
      .output("dscale", "The gradient of scale.")
      .output("dbias", "The gradient of bias.")
      .with(Settings::declare)
      .may_run_in_place(2, 0)
      .infer(SpatialBNGradient::infer);
  r.kernel<SpatialBNGradient>("SpatialBNGradient", {kFloat32});
}

}  // namespace opdock::cpu
