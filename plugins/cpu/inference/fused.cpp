#include "inference/fused.hpp"

#include <cmath>

#include "compute/dtypes.hpp"
#include "compute/parallel.hpp"
#include "inference/algorithm.hpp"
#include "inference/channel_steps.hpp"
#include "opdock/plugin.hpp"
#include "opdock/random.hpp"
#include "simd/channelwise.hpp"
#include "simd/product.hpp"
#include "simd/rows.hpp"

namespace opdock::cpu {
namespace {

// The rows of what ChannelTerms gives.
template <class Float>
struct Terms {
  Float* factors;
  Float* shifts;
  Float* slopes;

  Terms(Float* rows, int64_t channels)
      : factors(rows), shifts(rows + channels), slopes(rows + 2 * channels) {}
};

class ChannelTerms {
 public:
  explicit ChannelTerms(const KernelSetup& setup)
      : steps_(setup.integers("steps")),
        epsilon_(setup.real("epsilon")),
        slope_(setup.real("slope")) {}

  static void infer(const InferContext& c) {
    const int64_t channels = c.integer("channels");
    int64_t inputs = 0;
    for (const int64_t step : c.integers("steps")) {
      require(step >= 0 && step <= static_cast<int64_t>(ChannelStep::slope), "there is no step ",
              step);
      inputs += operand_count(static_cast<ChannelStep>(step));
    }
    require(inputs == c.input_count(), "its steps take ", inputs, " inputs");
    for (int i = 0; i < c.input_count(); ++i) {
      if (c.input(i).count() != 1)
        c.expect_count(i, channels, "one for each channel, or one for all");
    }
    c.output(0, DType::float32, given_shape(Shape{3, channels}));
  }

  void run(const RunContext& c) const {
    const Terms terms(c.out<float>(0), c.output(0).dim(1));
    for (int64_t channel = 0; channel < c.output(0).dim(1); ++channel) {
      int input = 0;
      const auto operand = [&](int index) { return c.input(input + index).elements<float>(); };
      ComposedSteps composed;
      terms.slopes[channel] = slope_;
      for (const int64_t number : steps_) {
        const auto step = static_cast<ChannelStep>(number);
        if (step == ChannelStep::slope)
          terms.slopes[channel] = operand(0)[operand(0).size() == 1 ? 0 : channel];
        composed.take(step, channel, epsilon_, operand);
        input += operand_count(step);
      }
      terms.factors[channel] = static_cast<float>(composed.factor());
      terms.shifts[channel] = static_cast<float>(composed.shift());
    }
  }

 private:
  std::span<const int64_t> steps_;
  float epsilon_;
  float slope_;
};

class ActivationSettings {
 public:
  static void declare(Definition& definition) {
    definition.attribute("least", Activation().least, "The result's lower bound.")
        .attribute("most", Activation().most, "Its upper bound.")
        .attribute("sloped", 0, "In place of the bounds, multiply negative results by the slopes.");
  }
  explicit ActivationSettings(const Node& node)
      : bounds_{node.real("least"), node.real("most")}, is_sloped_(node.flag("sloped")) {}

  Activation with(const Terms<const float>& terms) const {
    return is_sloped_ ? Activation{.slopes = terms.slopes} : bounds_;
  }

 private:
  Activation bounds_;
  bool is_sloped_;
};

class ChannelMap {
 public:
  explicit ChannelMap(const KernelSetup& setup) : activation_(setup) {}

  void run(const RunContext& c) const {
    const int64_t channels = c.input(0).dim(-1);
    const Terms terms(c.in<float>(1), channels);
    c.parallel_for(
        c.input(0).count() / channels, rows_per_piece(channels), [&](int64_t begin, int64_t end) {
          channelwise_loops().affine(c.in<float>(0) + begin * channels, terms.factors, terms.shifts,
                                     activation_.with(terms), c.out<float>(0) + begin * channels,
                                     end - begin, channels);
        });
  }

 private:
  ActivationSettings activation_;
};

// Winograd's transforms mix a filter's taps, so one that is far above the usual size would reach
// outputs for which it meets a zero.
bool has_outliers(std::span<const float> weights) {
  constexpr size_t kSamples = 511;
  constexpr float kLargestRatio = 4096;
  const float largest = row_loops().largest_magnitude(weights.data(), std::ssize(weights));
  if (!std::isfinite(largest)) return true;
  std::vector<float> sizes;
  for (size_t i = 0; i < kSamples && !weights.empty(); ++i) {
    if (const float weight = weights[mix_bits(i) % weights.size()]; weight != 0)
      sizes.push_back(std::abs(weight));
  }
  if (sizes.empty()) return false;
  // Above the median, as trained nets have many filters that have died away.
  const auto usual = sizes.begin() + std::ssize(sizes) * 7 / 8;
  std::ranges::nth_element(sizes, usual);
  return largest > kLargestRatio * *usual;
}

// Winograd's tiles save multiplications but enlarge the weights, which pays only if each weight
// serves enough tiles: reading one from memory takes about as long as 16 multiplications by it.
// Returns the side of the best tile; 1 stands for none.
int choose_tile(const ConvShape& shape) {
  const WindowAxis& down = shape.window.axes[1];
  const WindowAxis& across = shape.window.axes[2];
  if (shape.pixels() == kUnknown) return shape.channels * shape.filters <= 256 * 256 ? 4 : 2;
  const auto cost = [&](int tile) {
    const double tiles =
        static_cast<double>(std::max<int64_t>(shape.batch, 1)) *
        static_cast<double>(ceil_div(down.steps, tile) * ceil_div(across.steps, tile));
    return (tile + 2) * (tile + 2) * std::max(tiles, 16.0);
  };
  if (cost(1) <= std::min(cost(2), cost(4))) return 1;
  return cost(4) < cost(2) ? 4 : 2;
}

bool allows_tiles(const ConvShape& shape, const Tensor& w) {
  const auto fits = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  return shape.groups == 1 && fits(shape.window.axes[1]) && fits(shape.window.axes[2]) &&
         std::min(shape.channels, shape.filters) >= 8 && !has_outliers(w.elements<float>());
}

std::unique_ptr<ConvAlgorithm> make_algorithm(const ConvShape& shape, int tile, bool rounds) {
  if (tile > 1) return make_winograd(tile);
  return shape.channels == 1 && shape.filters == 1 ? make_depthwise() : make_direct(rounds);
}

class FusedConv {
 public:
  explicit FusedConv(const KernelSetup& setup)
      : settings_(setup, 4),
        order_(order_of(setup)),
        activation_(setup),
        program_(setup, kFusedConvOperands, true) {
    const Tensor w = setup.input(1);
    if (!w.is_constant()) decline("its filters must be constants");
    allows_tiles_ = allows_tiles(shape_of(settings_, order_, setup.input(0), w), w);
    bind(setup);
  }

  void bind(const KernelSetup& setup) {
    const Tensor w = setup.input(1);
    const ConvShape shape = shape_of(settings_, order_, setup.input(0), w);
    const bool rounds = setup.allows_bfloat16() && product_loops().has_rounded &&
                        shape.channels > 1 && (shape.groups == 1 || shape.channels % 2 == 0);
    int tile = allows_tiles_ ? choose_tile(shape) : 1;
    if (rounds && tile == 2) tile = 1;  // rounding saves as much, with fewer weights
    Method& method = methods_[tile / 2];
    if (method.packed == nullptr) {
      method.algorithm = make_algorithm(shape, tile, rounds);
      method.packed = pack(setup, shape, *method.algorithm);
    }
    chosen_ = &method;
  }

  const float* pack(const KernelSetup& setup, const ConvShape& shape,
                    const ConvAlgorithm& algorithm) const {
    const Tensor w = setup.input(1);
    const Filters filters{w.data<float>(), shape.channels, shape.taps(), order_};
    const std::string key =
        concat(algorithm.name(), ", ", shape.groups, " groups, ", setup.text("order"));
    return setup.derived<float>(1, key, algorithm.packed_size(shape),
                                [&](float* packed) { algorithm.pack(shape, filters, packed); });
  }

  static void infer(const InferContext& c) {
    c.expect_rank(0, 4);
    const ConvShape shape = shape_of(ConvSettings(c, 4), order_of(c), c.input(0), c.input(1));
    const Shape y =
        ImageShape{shape.batch, c.shape(1)[0], shape.window.output_extent()}.in(Order::nhwc);
    c.expect_shape(2, {3, y[3]});
    if (c.has_input(3)) c.expect_shape(3, y);
    const Program program(c, kFusedConvOperands, true);
    require(program.result_dtype() == DType::float32 && agree(program.result_shape(c, y), y),
            "its steps should keep the dtype and the shape");
    c.output(0, DType::float32, y);
  }

  void run(const RunContext& c) const {
    const Terms terms(c.in<float>(2), c.input(1).dim(0));
    const ConvShape shape = shape_of(settings_, order_, c.input(0), c.input(1));
    const Filters filters{c.in<float>(1), shape.channels, shape.taps(), order_};
    const ProgramRun steps(c, program_);
    chosen_->algorithm->run(
        c, shape,
        {c.in<float>(0), filters, chosen_->packed, terms.factors, terms.shifts, c.in<float>(3),
         activation_.with(terms), c.out<float>(0), program_.is_empty() ? nullptr : &steps});
  }

 private:
  struct Method {
    std::unique_ptr<ConvAlgorithm> algorithm;
    const float* packed = nullptr;
  };

  // The settings read both shapes in the filters' order.
  static ConvShape shape_of(const ConvSettings& settings, Order order, const Tensor& x,
                            const Tensor& w) {
    return settings.shape_for(ImageShape::of(x.shape(), Order::nhwc).in(order), w.shape());
  }

  ConvSettings settings_;
  Order order_;
  ActivationSettings activation_;
  Program program_;
  bool allows_tiles_ = false;
  std::array<Method, 3> methods_;  // for tiles of 1, 2 and 4, each from its first use on
  const Method* chosen_ = nullptr;
};

}  // namespace

void add_fused(Registry& r) {
  r.define(kChannelTerms,
           "Composes steps on each channel into a factor and a shift. A rewrite makes it.")
      .input("operands", "One for each step; four for a batch normalization.",
             kOptional | kVariadic)
      .output("terms", "3 x channels: the factors, the shifts and the slopes.")
      .required("channels", AttributeType::integer, "How many there are.")
      .optional("steps", AttributeType::integers,
                "0 adds, 1 subtracts, 2 multiplies, 3 is SpatialBN, 4 gives the slopes.")
      .attribute("epsilon", 0.0, "Of the batch normalization.")
      .attribute("slope", 0.0, "For all channels, unless a step gives them.")
      .from_cpu()
      .infer(ChannelTerms::infer)
      .forbid_gradient();
  r.kernel<ChannelTerms>(kChannelTerms, {kFloat32});

  r.define(kChannelMap, "activation(X factor + shift). A rewrite makes it.")
      .input("X", "Channels last.")
      .input("terms", "From cpu::ChannelTerms.")
      .output("Y", "The shape of X.")
      .with(ActivationSettings::declare)
      .may_run_in_place(0, 0)
      .infer([](const InferContext& c) {
        c.expect_shape(1, {3, c.input(0).dim(-1)});
        c.output_like(0, 0);
      })
      .forbid_gradient();
  r.kernel<ChannelMap>(kChannelMap, {kFloat32});

  r.define(kFusedConv,
           "activation(Conv(X, W) factor + shift + residual), and the steps after it. A rewrite "
           "makes it.")
      .input("X", "N x H x W x C, whatever `order` says.")
      .input("W", "A constant, as Conv takes it in that order.")
      .input("terms", "From cpu::ChannelTerms.")
      .input("residual", "Like Y.", kSkippable)
      .with(Program::declare)
      .output("Y", "Channels last.")
      .with(ConvSettings::declare)
      .with(ActivationSettings::declare)
      .may_run_in_place(3, 0)
      .infer(FusedConv::infer);
  r.kernel<FusedConv>(kFusedConv, {kFloat32, kFloat32, kFloat32, kFloat32, kFloat32 | kBytes});
}

}  // namespace opdock::cpu
