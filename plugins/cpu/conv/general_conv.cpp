// The second versions of Conv and ConvTranspose, and Col2Im. What the first versions cannot do is
// computed here, as products with unfolded images.
#include "compute/any_product.hpp"
#include "compute/dtypes.hpp"
#include "conv/general_gradients.hpp"
#include "conv/sliding.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/lists.hpp"

namespace opdock::cpu {
namespace {

// The sizes of a convolution from `image` to `columns`, which a transposed one runs backwards.
struct Unfolding {
  Sliding window;
  int64_t image;
  int64_t taps;
  int64_t steps;

  explicit Unfolding(const Sliding& sliding)
      : window(sliding),
        image(sliding.all(&WindowAxis::size).count()),
        taps(sliding.all(&WindowAxis::kernel).count()),
        steps(sliding.all(&WindowAxis::steps).count()) {}

  template <class T>
  void unfold(const RunContext& c, const T* x, int64_t channels, T* columns) const {
    for_each_row(c, channels, taps * steps, [&](int64_t k) {
      std::fill_n(columns + k * taps * steps, taps * steps, T{0});
      window.for_each_run([&](const TapRun& run) {
        for (int64_t i = 0; i < run.count; ++i)
          columns[(k * taps + run.tap) * steps + run.step + i] =
              x[k * image + run.input + i * window.stride()];
      });
    });
  }

  template <class T>
  void fold(const RunContext& c, const T* columns, int64_t channels, T* y) const {
    for_each_row(c, channels, taps * steps, [&](int64_t k) {
      std::fill_n(y + k * image, image, T{0});
      window.for_each_run([&](const TapRun& run) {
        for (int64_t i = 0; i < run.count; ++i) {
          T& sum = y[k * image + run.input + i * window.stride()];
          sum = compute(Operation::add, sum, columns[(k * taps + run.tap) * steps + run.step + i]);
        }
      });
    });
  }
};

template <bool IsTransposed>
class GeneralConv {
 public:
  GeneralConv(const Node& node, int rank)
      : settings_(node, rank - 2), groups_(node.integer("group")) {
    require(groups_ >= 1, "group should be at least 1, but is ", groups_);
    if (!IsTransposed) return;
    extra_ = given_shape(node.integers("output_padding"));
    output_ = given_shape(node.integers("output_shape"));
    if (output_.rank() == rank) output_ = output_.slice(2);
  }
  explicit GeneralConv(const KernelSetup& setup) : GeneralConv(setup, setup.input(0).rank()) {}

  static void infer(const InferContext& c) {
    const Shape x = c.shape(0);
    const Shape w = c.shape(1);
    const GeneralConv conv(c, x.rank());
    c.expect_rank(1, x.rank());
    c.expect_dtype(1, c.dtype(0));
    const int64_t all_groups = dim_product(w[1], conv.groups_);
    require(agree(x[1], IsTransposed ? w[0] : all_groups) &&
                (w[0] == kUnknown || w[0] % conv.groups_ == 0),
            "the filters ", w, " in ", conv.groups_, " group(s) do not fit the input ", x);
    const int64_t channels = IsTransposed ? all_groups : w[0];
    if (c.has_input(2)) {
      c.expect_dtype(2, c.dtype(0));
      c.expect_count(2, channels, "one for each output channel");
    }
    c.output(0, c.dtype(0),
             Shape{x[0], channels}.append(
                 conv.window(x, w).all(IsTransposed ? &WindowAxis::size : &WindowAxis::steps)));
  }

  // Images of one axis become two-dimensional, as those have the fastest kernels.
  static void expand(const Expansion& e) {
    const char* first_version = IsTransposed ? "ConvTranspose" : "Conv";
    if (!takes_as_it_is(e, first_version)) return widen_floats(e);
    e.infer();
    const int rank = e.input(0).rank();
    const GeneralConv conv(e, rank);
    Sliding window = conv.window(e.input(0).shape(), e.input(1).shape());
    if (!conv.suits_first_version(window)) return widen_floats(e);
    Names inputs = e.inputs();
    if (!e.has_input(2)) inputs.resize(2);
    Shape extra = conv.extra_.rank() > 0 ? conv.extra_ : Shape::filled(window.rank, 0);
    const Shape height{2};
    if (rank == 3) {
      for (const int i : {0, 1})
        inputs[i] = e.compute("ExpandDims", {inputs[i]}, {{"dims", height}});
      window = {2, {WindowAxis(), window.axes[0]}};
      extra = extra.inserting(0, 0);
    }
    const bool is_fixed = conv.settings_.has_fixed_pads();
    const std::vector<int64_t> pads = is_fixed ? window.pads() : std::vector<int64_t>();
    const char* y = e.emit(first_version, inputs, 1,
                           {{"kernels", window.all(&WindowAxis::kernel)},
                            {"strides", window.all(&WindowAxis::stride)},
                            {"dilations", window.all(&WindowAxis::dilation)},
                            {"pads", pads},
                            {"legacy_pad", is_fixed ? 0 : 2},
                            {"group", conv.groups_},
                            {"adjs", extra}})
                        .front();
    e.output(0, rank == 3 ? e.compute("Squeeze", {y}, {{"dims", height}}) : y);
  }

  void run(const RunContext& c) const {
    const Shape x = c.input(0).shape();
    const Shape w = c.input(1).shape();
    const Unfolding sizes(window(x, w));
    const int64_t filters = w[0] / groups_;
    const int64_t depth = w[1] * sizes.taps;
    const int64_t pixels = c.output(0).shape().count(2);
    visit_among<float, double, int32_t>(c.input(0).dtype(), [&]<class T>(T) {
      using View = MatrixOf<T>;
      GemmRoom room;
      T* columns = c.scratch<T>(dim_product(depth, sizes.steps));
      T* y = c.out<T>(0);
      for (int64_t part = 0; part < x[0] * groups_; ++part) {
        const View weights =
            View::row_major(c.in<T>(1) + part % groups_ * filters * depth, filters, depth);
        const int64_t in_image = part * w[1] * sizes.image;
        const int64_t in_steps = part * filters * sizes.steps;
        if (IsTransposed) {
          multiply_any(c, room, weights.transposed(),
                       View::row_major(c.in<T>(0) + in_steps, filters, sizes.steps), columns);
          sizes.fold(c, columns, w[1], y + in_image);
        } else {
          sizes.unfold(c, c.in<T>(0) + in_image, w[1], columns);
          multiply_any(c, room, weights, View::row_major(columns, depth, sizes.steps),
                       y + in_steps);
        }
      }
      if (!c.has_input(2)) return;
      for_each_row(c, c.output(0).count() / pixels, pixels, [&](int64_t plane) {
        const T bias = c.in<T>(2)[plane % c.input(2).count()];
        for (T& sum : std::span(y + plane * pixels, pixels))
          sum = compute(Operation::add, sum, bias);
      });
    });
  }

 private:
  Sliding window(const Shape& x, const Shape& w) const {
    return IsTransposed ? settings_.spread_from(x.slice(2), w.slice(2), extra_, output_)
                        : settings_.over(x.slice(2), w.slice(2));
  }

  bool suits_first_version(const Sliding& window) const {
    const auto holds_for_all = [&](const auto& test) {
      return std::all_of(window.axes.begin(), window.axes.begin() + window.rank, test);
    };
    if (!window.all(&WindowAxis::kernel).is_known() ||
        window.rank > (IsTransposed ? 2 : kMaxWindowRank))
      return false;
    if (IsTransposed) {
      const int64_t most_extra = extra_.rank() > 0 ? std::ranges::max(extra_) : 0;
      return settings_.has_given_pads() && output_.rank() == 0 &&
             holds_for_all([&](const WindowAxis& a) {
               return a.dilation == 1 && most_extra <= a.stride && a.stride <= 64;
             });
    }
    return settings_.has_fixed_pads() ||
           (settings_.pads_more_after() &&
            holds_for_all([](const WindowAxis& a) { return a.span() + 1 >= a.stride; }));
  }

  SlidingSettings settings_;
  int64_t groups_;
  Shape extra_;
  Shape output_;
};

class Col2Im {
 public:
  explicit Col2Im(const KernelSetup& setup) : settings_(setup, setup.output(0).rank() - 2) {}

  static void infer(const InferContext& c) {
    c.expect_rank(0, 3);
    const int64_t rank = known_length(c, 1);
    c.expect_count(2, rank, "one for each spatial axis");
    const std::optional<Shape> extent = known_integers(c, 1);
    const std::optional<Shape> block = known_integers(c, 2);
    Shape y = Shape{c.shape(0)[0], kUnknown}.append(extent ? given_shape(*extent)
                                                           : Shape::filled(rank, kUnknown));
    if (extent && block && c.shape(0)[1] != kUnknown) {
      const Unfolding sizes(SlidingSettings(c, extent->rank()).over(*extent, given_shape(*block)));
      y[1] = c.shape(0)[1] / sizes.taps;
      c.expect_shape(0, {y[0], y[1] * sizes.taps, sizes.steps});
    }
    c.output(0, c.dtype(0), y);
  }

  void run(const RunContext& c) const {
    const Unfolding sizes(settings_.over(integers_in(c.input(1)), integers_in(c.input(2))));
    visit_wide_numbers(c.input(0).dtype(), [&]<class T>(T) {
      sizes.fold(c, c.in<T>(0), c.output(0).shape().count(0, 2), c.out<T>(0));
    });
  }

 private:
  SlidingSettings settings_;
};

template <bool IsTransposed>
Definition& define_general_conv(Registry& r, const char* name, const char* doc) {
  r.kernel<GeneralConv<IsTransposed>>(name, {kReals | kInt32});
  return r.define(name, doc)
      .input("X", "N x C x extent.")
      .input("W", IsTransposed ? "C x M/group x kernel." : "M x C/group x kernel.")
      .input("b", "M biases.", kSkippable)
      .output("Y", "M channels.")
      .with(SlidingSettings::declare)
      .attribute("group", 1, "Channels and filters are split into this many groups.")
      .expand(GeneralConv<IsTransposed>::expand)
      .infer(GeneralConv<IsTransposed>::infer)
      .gradient(backward < IsTransposed ? differentiate_transposed_conv : differentiate_conv >);
}

}  // namespace

void add_general_conv(Registry& r) {
  define_general_conv<false>(r, "Conv@2", "Convolution over any number of spatial axes.");
  define_general_conv<true>(
      r, "ConvTranspose@2",
      "Each input pixel adds a weighted filter to the output, over any number of spatial axes.")
      .optional("output_padding", AttributeType::integers, "More outputs at the end of each axis.")
      .optional("output_shape", AttributeType::integers,
                "The output's extent, from which the padding then follows.");

  r.define("Col2Im@2", "Adds up sliding blocks into images.")
      .input("X", "N x (C times the block's size) x the number of blocks.")
      .input("image_shape", "The images' extent.", kReadByInference)
      .input("block_shape", "The blocks' extent.", kReadByInference)
      .output("Y", "N x C x extent.")
      .with(SlidingSettings::declare)
      .expand(widen_numbers)
      .infer(Col2Im::infer)
      .gradient(backward<differentiate_col2im>, inputs_at({0}));
  r.kernel<Col2Im>("Col2Im@2", {kWideNumbers, kIndex});
}

}  // namespace opdock::cpu
