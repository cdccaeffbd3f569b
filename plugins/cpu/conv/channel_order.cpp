// Operators that move channels: to the other end of the shape, or among themselves.
#include "compute/copies.hpp"
#include "compute/dtypes.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/channels.hpp"

namespace opdock::cpu {
namespace {

template <Order From>
void infer_switch(const InferContext& c) {
  c.expect_least_rank(0, 3);
  const Order to = From == Order::nchw ? Order::nhwc : Order::nchw;
  c.output(0, c.dtype(0), ImageShape::of(c.shape(0), From).in(to));
}

void switch_order(const RunContext& c, Order from) {
  const ImageShape image = ImageShape::of(c.input(0).shape(), from);
  const int64_t pixels = image.extent.count();
  const Shape sizes = from == Order::nchw ? Shape{image.batch, image.channels, pixels, 1}
                                          : Shape{image.batch, pixels, image.channels, 1};
  if (c.input(0).dtype() == DType::float32)
    return swap_middle_axes(c, c.in<float>(0), sizes, c.out<float>(0));
  const Shape turned{sizes[0], sizes[2], sizes[1]};
  copy_strided(c, turned, size_of(c.input(0).dtype()),
               {c.input(0).bytes(), {sizes.count(1), 1, sizes[2]}},
               {c.output(0).bytes(), strides_of(turned)});
}

void to_channels_last(const RunContext& c) { switch_order(c, Order::nchw); }
void to_channels_first(const RunContext& c) { switch_order(c, Order::nhwc); }

// The channels are a matrix with a row for each group, which is transposed.
class ChannelShuffle {
 public:
  explicit ChannelShuffle(const KernelSetup& setup)
      : order_(order_of(setup)),
        groups_(setup.integer("group")),
        is_inverse_(setup.type() == "ChannelShuffleGradient") {}

  static void infer(const InferContext& c) {
    const int64_t channels = ImageShape::of(c.shape(0), order_of(c)).channels;
    const int64_t groups = c.integer("group");
    require(groups >= 1, "group should be at least 1, but is ", groups);
    require(channels == kUnknown || channels % groups == 0, channels,
            " channels cannot be split into ", groups, " groups");
    c.output_like(0, 0);
  }

  void run(const RunContext& c) const {
    const ChannelLayout layout = ChannelLayout::of(c.input(0).shape(), order_);
    const int64_t channels = layout.channels;
    const int64_t rows = is_inverse_ ? channels / groups_ : groups_;
    swap_middle_axes(c, c.in<float>(0), {layout.outer, rows, channels / rows, layout.inner},
                     c.out<float>(0));
  }

 private:
  Order order_;
  int64_t groups_;
  bool is_inverse_;
};

Definition& add_shuffle(Registry& r, const char* name, const char* doc) {
  r.kernel<ChannelShuffle>(name, {kFloat32});
  return r.define(name, doc)
      .input("X", "N x C x extent, or channels last.")
      .output("Y", "The shape of X.")
      .attribute("group", 1, "The number of groups.")
      .with(declare_order)
      .in_any_order()
      .infer(ChannelShuffle::infer);
}

}  // namespace

void add_channel_order(Registry& r) {
  r.define("NCHW2NHWC", "Moves the channels to the last axis.")
      .input("X", "N x C x extent.")
      .output("Y", "N x extent x C.")
      .infer(infer_switch<Order::nchw>)
      .gradient([](const GradientContext& g) {
        g.emit_plain("NHWC2NCHW", {g.output_gradient(0)}, g.input_gradients());
      });
  r.kernel<to_channels_last>("NCHW2NHWC", {kFloat32 | kBytes});

  r.define("NHWC2NCHW", "Moves the channels from the last axis to axis 1.")
      .input("X", "N x extent x C.")
      .output("Y", "N x C x extent.")
      .infer(infer_switch<Order::nhwc>)
      .gradient([](const GradientContext& g) {
        g.emit_plain("NCHW2NHWC", {g.output_gradient(0)}, g.input_gradients());
      });
  r.kernel<to_channels_first>("NHWC2NCHW", {kFloat32 | kBytes | kInt32});

  add_shuffle(r, "ChannelShuffle", "Takes one channel from each group in turn.")
      .gradient([](const GradientContext& g) {
        g.emit("ChannelShuffleGradient", {g.output_gradient(0)}, g.input_gradients());
      });
  add_shuffle(r, "ChannelShuffleGradient", "The gradient of ChannelShuffle, which is its inverse.");
}

}  // namespace opdock::cpu
