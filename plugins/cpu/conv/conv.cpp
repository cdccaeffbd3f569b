#include "compute/convolution.hpp"
#include "compute/depthwise.hpp"
#include "compute/parallel.hpp"
#include "compute/pointwise.hpp"
#include "compute/shallow_convolution.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

ImageShape infer_output(const InferContext& c) {
  const ConvShape shape = ConvSettings(c, c.input(0).rank()).shape_for(c.shape(0), c.shape(1));
  return {shape.batch, c.shape(1)[0], shape.window.output_extent()};
}

// Keeps the geometry and its tables for as long as the shapes stay the same.
class ConvKernel {
 public:
  explicit ConvKernel(const KernelSetup& setup) : settings_(setup, setup.input(0).rank()) {}

 protected:
  // Returns whether they have changed.
  bool adapt(const Shape& x, const Shape& w) {
    if (x == x_ && w == w_) return false;
    x_ = {};
    shape_ = settings_.shape_for(x, w);
    if (!is_plain_depthwise(shape_) && !is_shallow(shape_)) layout_.lay_out(shape_);
    x_ = x;
    w_ = w;
    return true;
  }
  const ConvSettings& settings() const { return settings_; }
  const ConvShape& shape() const { return shape_; }
  const PaddedImage& layout() const { return layout_; }

 private:
  ConvSettings settings_;
  Shape x_;
  Shape w_;
  ConvShape shape_;
  PaddedImage layout_;
};

class Conv : ConvKernel {
 public:
  explicit Conv(const KernelSetup& setup) : ConvKernel(setup) {
    const Tensor w = setup.input(1);
    if (!w.is_constant()) return;
    const ConvShape planned = settings().shape_for(setup.input(0).shape(), w.shape());
    packed_ = setup.derived<float>(
        1, concat("filters in ", planned.groups, " groups"), packed_filters_size(planned),
        [&](float* packed) { pack_filters(planned, w.data<float>(), packed); });
  }

  void run(const RunContext& c) {
    adapt(c.input(0).shape(), c.input(1).shape());
    if (is_plain_depthwise(shape())) {
      return convolve_depthwise(c, shape(), c.in<float>(0), c.in<float>(1), c.in<float>(2),
                                c.out<float>(0));
    }
    if (is_shallow(shape())) {
      return convolve_shallow(c, shape(), c.in<float>(0), c.in<float>(1), c.in<float>(2),
                              c.out<float>(0));
    }
    if (is_plain_pointwise(shape())) {
      return convolve_pointwise(c, shape(), c.in<float>(0), c.in<float>(1), c.in<float>(2),
                                c.out<float>(0));
    }
    const float* filters = packed_;
    if (filters == nullptr) {
      auto* packed = c.scratch<float>(packed_filters_size(shape()));
      pack_filters(shape(), c.in<float>(1), packed);
      filters = packed;
    }
    convolve(c, shape(), layout(), c.in<float>(0), filters, c.in<float>(2), c.out<float>(0));
  }

 private:
  const float* packed_ = nullptr;
};

class ConvGradient : ConvKernel {
 public:
  explicit ConvGradient(const KernelSetup& setup) : ConvKernel(setup), outputs_(setup) {}

  static void infer(const InferContext& c) {
    const int dx = ConvGradientOutputs(c).dx();
    require(c.output_count() == dx || c.output_count() == dx + 1, "it should have ", dx, " or ",
            dx + 1, " outputs");
    c.expect_shape(2, infer_output(c).in(order_of(c)));
    c.output_like(0, 1);
    if (dx == 2) c.output(1, c.dtype(1), {c.shape(1)[0]});
    c.output_like(dx, 0);
  }

  void run(const RunContext& c) {
    if (c.input(2).count() == 0) {
      // The images may be of any size then, so no tables are made for them.
      for (int i = 0; i < c.output_count(); ++i) {
        if (c.wants(i)) zero(c, c.output(i));
      }
      return;
    }
    if (adapt(c.input(0).shape(), c.input(1).shape())) has_backward_ = false;
    float* db = outputs_.has_bias ? c.out<float>(1) : nullptr;
    float* dx = c.out<float>(outputs_.dx());
    if (is_plain_depthwise(shape())) {
      return differentiate_depthwise(c, shape(), c.in<float>(0), c.in<float>(1), c.in<float>(2), dx,
                                     c.out<float>(0), db);
    }
    if (is_shallow(shape())) {
      return differentiate_shallow(c, shape(), c.in<float>(0), c.in<float>(1), c.in<float>(2), dx,
                                   c.out<float>(0), db);
    }
    if (c.wants(0) || db != nullptr) {
      convolve_for_filters(c, shape(), layout(), c.in<float>(0), c.in<float>(2), c.out<float>(0),
                           db);
    }
    if (dx == nullptr) return;
    if (is_plain_pointwise(shape()))
      return convolve_pointwise(c, shape(), c.in<float>(2), c.in<float>(1), nullptr, dx, true);
    if (!has_backward_) backward_.lay_out(shape());
    has_backward_ = true;
    backward_.run(c, c.in<float>(2), c.in<float>(1), dx);
  }

 private:
  ConvGradientOutputs outputs_;
  bool has_backward_ = false;
  BackwardConvolution backward_;
};

}  // namespace

void add_conv(Registry& r) {
  r.define("Conv", "Convolution over one to three spatial axes.")
      .input("X", "N x C x extent, or channels last.")
      .input("W", "M x C/group x kernel, or channels last.")
      .input("b", "M biases.", kOptional)
      .output("Y", "M channels.")
      .with(ConvSettings::declare)
      .infer([](const InferContext& c) {
        const ImageShape y = infer_output(c);
        if (c.input_count() == 3) c.expect_count(2, y.channels, "one bias for each filter");
        c.output(0, c.dtype(0), y.in(order_of(c)));
      })
      .gradient([](const GradientContext& g) {
        Names outputs{g.input_gradient(1)};
        if (g.input_count() == 3) outputs.push_back(g.input_gradient(2));
        if (g.wants(0)) outputs.push_back(g.input_gradient(0));
        g.emit("ConvGradient", {g.input(0), g.input(1), g.output_gradient(0)}, outputs,
               {{"no_bias", g.input_count() == 2}});
      });
  r.kernel<Conv>("Conv", {kFloat32});

  r.define("ConvGradient", "The gradient of Conv.")
      .with(ConvSettings::declare)
      .with(ConvGradientOutputs::declare)
      .infer(ConvGradient::infer);
  r.kernel<ConvGradient>("ConvGradient", {kFloat32}).skips_unread_outputs();
}

}  // namespace opdock::cpu
