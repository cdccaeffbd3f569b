// Batch normalization of each image by itself.
#include <cmath>

#include "compute/channels.hpp"
#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

class InstanceSettings {
 public:
  static void declare(Definition& definition) {
    definition.attribute("epsilon", 1e-5, "Added to the variance.").with(declare_order);
  }
  explicit InstanceSettings(const Node& node)
      : order_(order_of(node)), epsilon_(node.real("epsilon")) {
    require(epsilon_ >= 0, "epsilon should not be negative, but is ", epsilon_);
  }

  // Checks X, scale and bias. Returns the shape of a value for each image and channel.
  static Shape infer_statistics(const InferContext& c) {
    c.expect_least_rank(0, 3);
    const ImageShape x = ImageShape::of(c.shape(0), InstanceSettings(c).order_);
    for (const int input : {1, 2}) c.expect_count(input, x.channels, "one for each channel");
    return {x.batch, x.channels};
  }

 protected:
  Channels one_image(const RunContext& c) const {
    return {c, ChannelLayout::of(c.input(0).shape().with(0, 1), order_)};
  }

  const Moments* take_statistics(const Channels& image, const float* x, float* mean,
                                 float* inverse) const {
    const Moments* moments = image.moments(x);
    for (int64_t k = 0; k < image.channels; ++k) {
      mean[k] = moments[k].centre();
      inverse[k] = static_cast<float>(1 / std::sqrt(moments[k].variance() + epsilon_));
    }
    return moments;
  }

 private:
  Order order_;
  float epsilon_;
};

void zero_outputs(const RunContext& c, int first) {
  for (int i = first; i < c.output_count(); ++i) zero(c, c.output(i));
}

struct InstanceNorm : InstanceSettings {
  using InstanceSettings::InstanceSettings;

  void run(const RunContext& c) const {
    if (c.input(0).count() == 0) return zero_outputs(c, 1);
    const Channels image = one_image(c);
    const int64_t size = c.input(0).shape().count(1);
    float* mean = image.vector();
    float* factor = image.vector();
    for (int64_t n = 0; n < c.input(0).dim(0); ++n) {
      const float* x = c.in<float>(0) + n * size;
      const Moments* moments = take_statistics(image, x, mean, factor);
      if (c.wants(1)) std::copy_n(mean, image.channels, c.out<float>(1) + n * image.channels);
      if (c.wants(2)) std::copy_n(factor, image.channels, c.out<float>(2) + n * image.channels);
      for (int64_t k = 0; k < image.channels; ++k) factor[k] *= c.in<float>(1)[k];
      image.standardise(x, moments, factor, c.in<float>(2), c.out<float>(0) + n * size);
    }
  }
};

// X, scale, bias, dY. The statistics are taken again, as a net need not have saved them.
struct InstanceNormGradient : InstanceSettings {
  using InstanceSettings::InstanceSettings;

  void run(const RunContext& c) const {
    zero_outputs(c, 1);
    if (c.input(0).count() == 0) return;
    const Channels image = one_image(c);
    const int64_t size = c.input(0).shape().count(1);
    float* mean = image.vector();
    float* inverse = image.vector();
    float* dscale = image.vector();
    float* dbias = image.vector();
    for (int64_t at = 0; at < c.input(0).count(); at += size) {
      take_statistics(image, c.in<float>(0) + at, mean, inverse);
      image.differentiate({c.in<float>(0) + at, mean, inverse, c.in<float>(1), true},
                          c.in<float>(3) + at, c.out<float>(0) + at, dscale, dbias);
      for (int64_t k = 0; k < image.channels; ++k) {
        c.out<float>(1)[k] += dscale[k];
        c.out<float>(2)[k] += dbias[k];
      }
    }
  }
};

}  // namespace

void add_instance_norm(Registry& r) {
  r.define("InstanceNorm", "Each channel of each image is standardised, then scaled and shifted.")
      .input("X", "N x C x extent, or channels last.")
      .input("scale", "One for each channel.")
      .input("bias", "One for each channel.")
      .output("Y", "The shape of X.")
      .output("saved_mean", "N x C.", kOptional)
      .output("saved_inv_std", "N x C.", kOptional)
      .with(InstanceSettings::declare)
      .may_run_in_place(0, 0)
      .in_any_order()
      .infer([](const InferContext& c) {
        const Shape statistics = InstanceSettings::infer_statistics(c);
        c.output_like(0, 0);
        c.output(1, c.dtype(0), statistics);
        c.output(2, c.dtype(0), statistics);
      })
      .gradient([](const GradientContext& g) {
        g.emit("InstanceNormGradient", {g.input(0), g.input(1), g.input(2), g.output_gradient(0)},
               g.input_gradients());
      });
  r.kernel<InstanceNorm>("InstanceNorm", {kFloat32});

  r.define("InstanceNormGradient", "The gradient of InstanceNorm.")
      .input("X", "As for the forward operator.")
      .input("scale", "As for the forward operator.")
      .input("bias", "As for the forward operator.", kShapeOnly)
      .input("dY", "The gradient of the result.")
      .input("saved_mean", "Not needed.", kOptional | kShapeOnly)
      .input("saved_inv_std", "Not needed.", kOptional | kShapeOnly)
      .output("dX", "The gradient of X.")
      .output("dscale", "The gradient of scale.")
      .output("dbias", "The gradient of bias.")
      .with(InstanceSettings::declare)
      .infer([](const InferContext& c) {
        InstanceSettings::infer_statistics(c);
        c.expect_like(3, 0);
        for (int i = 0; i < 3; ++i) c.output_like(i, i);
      });
  r.kernel<InstanceNormGradient>("InstanceNormGradient", {kFloat32});
}

}  // namespace opdock::cpu
