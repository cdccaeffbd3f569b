#include "opdock/standard/conv_transpose.hpp"
#include "compute/convolution.hpp"
#include "compute/parallel.hpp"
#include "compute/reduction.hpp"
#include "compute/transposed_convolution.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/channels.hpp"

namespace opdock::cpu {
namespace {

class ConvTranspose : TransposeSettings {
 public:
  explicit ConvTranspose(const KernelSetup& setup) : TransposeSettings(setup) {
    const Tensor w = setup.input(1);
    if (!w.is_constant()) return;
    const ConvShape shape = shape_for(setup.input(0).shape(), w.shape());
    const std::string key =
        concat("phases of ", setup.text("order"), " filters in ", shape.groups, " groups, stride ",
               shape.window.axes[1].stride, "x", shape.window.axes[2].stride);
    packed_ = setup.derived<float>(1, key, packed_phases_size(shape), [&](float* packed) {
      std::vector<float> matrix(unpacked_phase_size(shape));
      pack_phases(shape, w.data<float>(), matrix.data(), packed);
    });
  }

  void run(const RunContext& c) const {
    const ConvShape shape = shape_for(c.input(0).shape(), c.input(1).shape());
    float* fresh = packed_ == nullptr ? c.scratch<float>(packed_phases_size(shape)) : nullptr;
    if (fresh != nullptr) {
      pack_phases(shape, c.in<float>(1), c.scratch<float>(unpacked_phase_size(shape)), fresh);
    }
    convolve_transposed(c, shape, c.in<float>(0), fresh != nullptr ? fresh : packed_,
                        c.in<float>(2), c.out<float>(0));
  }

 private:
  const float* packed_ = nullptr;
};

// X, W, dY. For a convolution of dY, dX is the output and X stands for that output's gradient.
class ConvTransposeGradient : TransposeSettings {
 public:
  explicit ConvTransposeGradient(const KernelSetup& setup)
      : TransposeSettings(setup), outputs_(setup) {}

  static void infer(const InferContext& c) {
    const ImageShape y = infer_output(c);
    const ConvGradientOutputs outputs(c);
    require(c.output_count() >= outputs.dx() && c.output_count() <= outputs.dx() + 1,
            "with no_bias=", c.integer("no_bias"), " it cannot have ", c.output_count(),
            " output(s)");
    c.expect_shape(2, y.in(order_of(c)));
    c.output_like(0, 1);
    if (outputs.has_bias) c.output(1, c.dtype(1), {y.channels});
    c.output_like(outputs.dx(), 0);
  }

  void run(const RunContext& c) {
    const ConvShape shape = shape_for(c.input(0).shape(), c.input(1).shape());
    const float* dy = c.in<float>(2);
    if (c.input(2).count() == 0) {
      for (int i = 0; i < c.output_count(); ++i) {
        if (c.wants(i)) zero(c, c.output(i));
      }
      return;
    }
    if (outputs_.has_bias && c.wants(1)) {
      const ChannelLayout y = ChannelLayout::of(c.input(2).shape(), shape.order);
      reduce(c, Reduction::sum, dy, {y.outer, y.channels, y.inner}, c.out<float>(1),
             {1, y.channels, 1});
    }
    layout_.lay_out(shape);
    if (c.wants(0)) {
      convolve_for_filters(c, shape, layout_, dy, c.in<float>(0), c.out<float>(0), nullptr);
    }
    if (c.wants(outputs_.dx())) {
      auto* packed = c.scratch<float>(packed_filters_size(shape));
      pack_filters(shape, c.in<float>(1), packed);
      convolve(c, shape, layout_, dy, packed, nullptr, c.out<float>(outputs_.dx()));
    }
  }

 private:
  ConvGradientOutputs outputs_;
  PaddedImage layout_;
};

}  // namespace

void add_conv_transpose(Registry& r) {
  r.define("ConvTranspose", "Each input pixel adds a weighted filter to the output.")
      .input("X", "N x C x H x W, or channels last.")
      .input("W", "C x M/group x kernel, or with M/group last.")
      .input("b", "M biases.", kOptional)
      .output("Y", "M channels, of the size (size - 1) stride + kernel + adj - padding.")
      .with(TransposeSettings::declare)
      .infer([](const InferContext& c) {
        const ImageShape y = TransposeSettings::infer_output(c);
        if (c.input_count() == 3) c.expect_count(2, y.channels, "one for each output channel");
        c.output(0, c.dtype(0), y.in(order_of(c)));
      })
      .gradient([](const GradientContext& g) {
        Names outputs = g.input_gradients();
        std::rotate(outputs.begin(), outputs.begin() + 1, outputs.end());
        g.emit("ConvTransposeGradient", {g.input(0), g.input(1), g.output_gradient(0)}, outputs,
               {{"no_bias", g.input_count() == 2}});
      });
  r.kernel<ConvTranspose>("ConvTranspose", {kFloat32});

  r.define("ConvTransposeGradient", "The gradient of ConvTranspose.")
      .with(TransposeSettings::declare)
      .with(ConvGradientOutputs::declare)
      .infer(ConvTransposeGradient::infer);
  r.kernel<ConvTransposeGradient>("ConvTransposeGradient", {kFloat32}).skips_unread_outputs();
}

}  // namespace opdock::cpu
