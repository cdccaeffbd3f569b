// Local response normalization, across channels.
#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/channels.hpp"
#include "simd/normalization.hpp"

namespace opdock::cpu {
namespace {

// Elements whose sums stay in the level 1 cache until they are used.
constexpr int64_t kBlock = 2048;

class ResponseSettings {
 public:
  static void declare(Definition& definition) {
    definition.required("size", AttributeType::integer, "How many channels are summed; odd.")
        .attribute("alpha", 0.0, "The weight of their mean square.")
        .attribute("beta", 0.0, "The exponent.")
        .attribute("bias", 1.0, "Added to the weighted mean square.")
        .with(declare_order);
  }
  explicit ResponseSettings(const Node& node)
      : order_(order_of(node)), size_(node.integer("size")) {
    require(size_ > 0 && size_ % 2 == 1, "size should be odd and positive, but is ", size_);
    scalars_ = {node.real("bias"), node.real("alpha") / static_cast<float>(size_),
                node.real("beta")};
  }

  static void infer(const InferContext& c) {
    const ResponseSettings checked(c);
    c.expect_least_rank(0, 2);
    infer_alike(c);
  }

 protected:
  const Scalars& scalars() const { return scalars_; }

  // Calls use(offset, sums, count) for blocks of `source`, which has the shape of input 0. `sums`
  // are over each element's neighbouring channels.
  template <class Use>
  void for_each_block(const RunContext& c, const float* source, bool squares,
                      const Use& use) const {
    const ChannelLayout layout = ChannelLayout::of(c.input(0).shape(), order_);
    const int64_t channels = layout.channels;
    const int64_t reach = std::min(size_ / 2, channels - 1);
    const auto sum_windows = normalization_loops().sum_windows;
    if (layout.inner > 1) {
      auto* all_sums = c.scratch<float>(kBlock * c.thread_count());
      const auto planes = [&](int64_t begin, int64_t end, int worker) {
        float* sums = all_sums + worker * kBlock;
        for (int64_t plane = begin; plane < end; ++plane) {
          const int64_t before = std::min(reach, plane % channels);
          const int64_t taps = before + std::min(reach + 1, channels - plane % channels);
          for (int64_t at = 0; at < layout.inner; at += kBlock) {
            const int64_t count = std::min(kBlock, layout.inner - at);
            sum_windows(
                {source + (plane - before) * layout.inner + at, layout.inner, taps, squares}, sums,
                count);
            use(plane * layout.inner + at, sums, count);
          }
        }
      };
      return c.parallel_for(layout.outer * channels, rows_per_piece(layout.inner), planes);
    }
    // Pixels are copied with zeros between them, so that every window is whole.
    const int64_t pixels = ceil_div(kBlock, channels);
    const int64_t pitch = channels + reach;
    const int64_t own_size = round_up(pixels * (channels + pitch) + reach, 16);
    auto* memory = c.scratch<float>(own_size * c.thread_count());
    std::fill_n(memory, own_size * c.thread_count(), 0.0F);
    c.parallel_for(layout.outer, 4 * pixels, [&](int64_t begin, int64_t end, int worker) {
      float* sums = memory + worker * own_size;
      float* spaced = sums + pixels * channels;
      for (; begin < end; begin += pixels) {
        const int64_t count = std::min(pixels, end - begin);
        for (int64_t i = 0; i < count; ++i) {
          std::copy_n(source + (begin + i) * channels, channels, spaced + reach + i * pitch);
        }
        for (int64_t i = 0; i < count; ++i) {
          sum_windows({spaced + i * pitch, 1, 2 * reach + 1, squares}, sums + i * channels,
                      channels);
        }
        use(begin * channels, sums, count * channels);
      }
    });
  }

 private:
  Order order_;
  int64_t size_;
  Scalars scalars_;  // bias, alpha / size, beta
};

struct LRN : ResponseSettings {
  using ResponseSettings::ResponseSettings;

  void run(const RunContext& c) const {
    const float* x = c.in<float>(0);
    float* y = c.out<float>(0);
    float* scale = c.out<float>(1);
    const ScalarLoop respond = normalization_loops().respond;
    for_each_block(c, x, true, [&](int64_t at, const float* sums, int64_t count) {
      map(respond, scalars(), {sums, x + at},
          {y == nullptr ? nullptr : y + at, scale == nullptr ? nullptr : scale + at}, count);
    });
  }
};

// X, Y, dY
struct LRNGradient : ResponseSettings {
  using ResponseSettings::ResponseSettings;

  void run(const RunContext& c) const {
    const NormalizationLoops& loops = normalization_loops();
    const float* x = c.in<float>(0);
    float* dx = c.out<float>(0);
    auto* through_scale = c.scratch<float>(c.input(0).count());
    for_each_block(c, x, true, [&](int64_t at, const float* sums, int64_t count) {
      map(loops.response_terms, scalars(), {sums, c.in<float>(1) + at, c.in<float>(2) + at},
          {dx + at, through_scale + at}, count);
    });
    const Scalars factor{-2 * scalars().b * scalars().c};
    for_each_block(c, through_scale, false, [&](int64_t at, const float* sums, int64_t count) {
      map(loops.add_product, factor, {dx + at, x + at, sums}, {dx + at}, count);
    });
  }
};

}  // namespace

void add_lrn(Registry& r) {
  r.define("LRN", "x scale^-beta, where scale is bias + alpha mean(x^2) over nearby channels.")
      .input("X", "N x C x extent, or channels last.")
      .output("Y", "The shape of X.")
      .output("scale", "The base of the power that divides each element.", kOptional)
      .with(ResponseSettings::declare)
      .in_any_order()
      .infer(ResponseSettings::infer)
      .gradient([](const GradientContext& g) {
        g.emit("LRNGradient", {g.input(0), g.output(0), g.output_gradient(0)}, g.input_gradients());
      });
  r.kernel<LRN>("LRN", {kFloat32}).skips_unread_outputs();

  r.define("LRNGradient", "The gradient of LRN.")
      .input("X", "As for the forward operator.")
      .input("Y", "What the forward operator gave.")
      .input("dY", "The gradient of the result.")
      .output("dX", "The gradient of X.")
      .with(ResponseSettings::declare)
      .infer(ResponseSettings::infer);
  r.kernel<LRNGradient>("LRNGradient", {kFloat32});
}

}  // namespace opdock::cpu
