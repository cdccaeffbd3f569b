// Exact products and convolutions of bytes. A matrix is an image whose pixels are its rows.
#include "compute/dtypes.hpp"
#include "fused/left_image.hpp"
#include "fused/product_blocks.hpp"
#include "simd/product.hpp"

namespace opdock::cpu {
namespace {

// The weight of a column, a channel and a tap lies in W at the sum of their strides.
struct ByteLayout {
  int64_t columns;
  int64_t channels;
  int64_t taps;
  int64_t column_stride;
  int64_t channel_stride;
  bool is_depthwise;

  ByteLayout(const KernelSetup& setup, const Tensor& w) {
    const bool is_by_row = w.rank() == 4 || setup.flag("trans_b");
    columns = w.dim(is_by_row ? 0 : 1);
    channels = w.dim(is_by_row ? 1 : 0);
    taps = w.shape().count(2);
    column_stride = is_by_row ? channels * taps : 1;
    channel_stride = is_by_row ? taps : columns;
    is_depthwise = w.rank() == 4 && setup.integer("group") > 1;
  }
};

class ByteWeights {
 public:
  ByteWeights(const KernelSetup& setup, int part)
      : layout(setup, setup.input(input_of(part, kWeights))),
        quads(layout.taps * ceil_div(layout.channels, 4)),
        width_(product_loops().panel_width),
        columns_(round_up(layout.columns, width_)) {
    const int input = input_of(part, kWeights);
    const int zeros = input_of(part, kWeightZero);
    const Tensor w = setup.input(input);
    if (!w.is_constant() || (setup.has_input(zeros) && !setup.input(zeros).is_constant()))
      decline("its weights must be constants");
    const int32_t shift = w.dtype() == DType::uint8 ? 128 : 0;
    zero_points_.resize(columns_);
    for (int64_t n = 0; n < layout.columns; ++n)
      zero_points_[n] = (setup.has_input(zeros) ? byte_at(setup.input(zeros), n) : 0) - shift;
    if (std::ranges::count(zero_points_, 0) == columns_) zero_points_.clear();
    column_sums_ = setup.derived<int32_t>(
        input, concat("quads of ", layout.columns, " by ", layout.column_stride),
        dim_product(columns_, quads + 1) + width_, [&](int32_t* words) { pack(w, words); });
  }

  void describe(const ProductBlock& b, ByteProduct& p) const {
    p.panels = column_sums_ + columns_ + b.column * quads;
    p.column_sums = column_sums_ + b.column;
    p.zero_points = b.from_column(zero_points_.empty() ? nullptr : zero_points_.data());
  }

  // An input with one value for all columns or for each, filled up to whole panels.
  const float* for_each_column(const RunContext& c, int input) const {
    if (!c.has_input(input)) return nullptr;
    const int64_t count = c.input(input).count();
    if (count == columns_) return c.in<float>(input);
    auto* values = c.scratch<float>(columns_);
    std::fill(std::copy_n(c.in<float>(input), count, values), values + columns_,
              *c.in<float>(input));
    return values;
  }

  ByteLayout layout;
  int64_t quads;

 private:
  // The columns' sums, and then the panels. uint8 weights become int8, less 128.
  void pack(const Tensor& w, int32_t* words) const {
    std::fill_n(words, columns_ * (quads + 1) + width_, 0);
    const std::array<int, 4> places = integer_product_loops().places;
    const auto* source = reinterpret_cast<const uint8_t*>(w.bytes());
    const int flip = w.dtype() == DType::uint8 ? 0x80 : 0;
    const int64_t per_tap = quads / layout.taps;
    const int64_t step = layout.column_stride;
    for (int64_t first = 0; first < layout.columns; first += width_) {
      auto* panel = reinterpret_cast<int8_t*>(words + columns_ + first * quads);
      const int64_t count = std::min(width_, layout.columns - first);
      for (int64_t channel = 0; channel < layout.channels; ++channel) {
        for (int64_t tap = 0; tap < layout.taps; ++tap) {
          const uint8_t* from = source + first * step + channel * layout.channel_stride + tap;
          int8_t* to = panel + (tap * per_tap + channel / 4) * width_ * 4 + places[channel % 4];
          for (int64_t i = 0; i < count; ++i)
            words[first + i] += to[4 * i] = static_cast<int8_t>(from[i * step] ^ flip);
        }
      }
    }
  }

  int64_t width_;
  int64_t columns_;                   // in whole panels
  std::vector<int32_t> zero_points_;  // none if all are 0
  const int32_t* column_sums_;
};

class ByteParts {
 public:
  explicit ByteParts(const KernelSetup& setup)
      : program_(program_after_product(setup)), parts_(parts_of<ByteWeights>(setup)) {}

  void multiply(const RunContext& c, const ConvShape& shape) const {
    const IntegerProductLoops& loops = integer_product_loops();
    const LeftImage image(c, shape);
    const bool is_depthwise = parts_.front().layout.is_depthwise;
    const int64_t quads = parts_.front().quads;
    const int64_t joined = is_depthwise ? 1 : image.taps_per_segment();
    const int64_t segments = shape.taps() / joined;
    auto* segment_offsets = c.scratch<int64_t>(segments);
    for (int64_t s = 0; s < segments; ++s) segment_offsets[s] = image.tap_offset(s * joined);
    auto* terms = c.scratch<std::array<const float*, 2>>(c.output_count());
    for (int part = 0; part < c.output_count(); ++part) {
      terms[part] = {parts_[part].for_each_column(c, input_of(part, kScale)),
                     parts_[part].for_each_column(c, input_of(part, kProductBias))};
    }
    const ProductBlocks blocks(c, 2 * quads);
    const int64_t room = round_up(loops.scratch_words(blocks.most_rows(), quads), 16);
    auto* memory = c.scratch<int32_t>(room * c.thread_count());
    auto* all_offsets = c.scratch<int64_t>(blocks.most_rows() * c.thread_count());
    blocks.run(program_, [&](const ProductBlock& b) {
      int64_t* offsets = all_offsets + b.worker * blocks.most_rows();
      if (!b.repeats_rows) image.find_rows(b.row, b.rows, offsets);
      ByteProduct p{.rows = b.rows,
                    .columns = b.columns,
                    .a = image.data + (is_depthwise ? b.column : 0),
                    .row_offsets = offsets,
                    .segment_offsets = segment_offsets,
                    .segments = segments,
                    .quads = quads / segments,
                    .a_zero_point = image.zero_point,
                    .scales = b.from_column(terms[b.part][0]),
                    .bias = b.from_column(terms[b.part][1]),
                    .c = b.c,
                    .c_stride = b.stride,
                    .scratch = memory + b.worker * room,
                    .repeats_rows = b.repeats_rows};
      parts_[b.part].describe(b, p);
      (is_depthwise ? loops.multiply_channels : loops.multiply_bytes)(p);
    });
  }

 private:
  Program program_;
  std::vector<ByteWeights> parts_;
};

void infer_bytes(const InferContext& c, int part, const Shape& shape) {
  const int64_t columns = shape[shape.rank() - 1];
  const Tensor w = c.input(input_of(part, kWeights));
  const bool is_scaled = c.has_input(input_of(part, kScale));
  require(w.count() > 0 && size_of(w.dtype()) == 1, "its weights should be bytes");
  require(is_scaled || !c.has_input(input_of(part, kProductBias)), "a bias needs a scale");
  require(part == 0 || !c.has_input(input_of(part, kLeftZero)), "X has one zero point");
  if (c.has_input(kLeftZero)) c.expect_count(kLeftZero, 1, "one number");
  for (const int input : {input_of(part, kScale), input_of(part, kWeightZero)}) {
    if (!c.has_input(input) || c.input(input).count() == 1) continue;
    c.expect_count(input, columns, "one for each column, or one for all");
    require(c.input(input).dim(-1) == columns, "'", c.input_name(input), "' is no row");
  }
  infer_weighted_product(c, part, shape, is_scaled ? DType::float32 : DType::int32);
}

struct IntegerProduct : ByteParts {
  using ByteParts::ByteParts;

  static void infer(const InferContext& c, int part) {
    infer_bytes(c, part, shape_by_matrix(c, part));
  }

  void run(const RunContext& c) const {
    ConvShape shape{.batch = 1, .channels = c.input(kLeft).dim(-1)};
    shape.window.axes[2].size = shape.window.axes[2].steps =
        c.input(kLeft).count() / shape.channels;
    multiply(c, shape);
  }
};

class IntegerConv : ByteParts {
 public:
  explicit IntegerConv(const KernelSetup& setup) : ByteParts(setup), settings_(setup, 4) {}

  static void infer(const InferContext& c) {
    c.expect_rank(kLeft, 4);
    c.expect_rank(kWeights, 4);
    require(order_of(c) == Order::nchw && c.output_count() == 1 &&
                has_integer_kernel(c.input(kWeights), c.integer("group")),
            "its filters must be in NCHW, and one group or one for each channel");
    const ConvShape shape = shape_of(ConvSettings(c, 4), c);
    infer_bytes(c, 0,
                ImageShape{shape.batch, c.shape(kWeights)[0], shape.window.output_extent()}.in(
                    Order::nhwc));
  }

  void run(const RunContext& c) const { multiply(c, shape_of(settings_, c)); }

 private:
  template <class Context>
  static ConvShape shape_of(const ConvSettings& settings, const Context& c) {
    return settings.shape_for(ImageShape::of(c.input(kLeft).shape(), Order::nhwc).in(Order::nchw),
                              c.input(kWeights).shape());
  }

  ConvSettings settings_;
};

}  // namespace

void add_integer_product(Registry& r) {
  const std::vector<DTypes> dtypes{kBytes, kBytes,   kFloat32,         kBytes,
                                   kBytes, kFloat32, kFloat32 | kBytes};
  define_weighted_product(r, kIntegerProduct,
                          "MatMulInteger with a constant matrix, and the operators after it. With "
                          "a scale, the product is float32.")
      .attribute("trans_b", 0, "W is transposed.")
      .infer(infer_parts<IntegerProduct::infer>);
  r.kernel<IntegerProduct>(kIntegerProduct, dtypes);

  define_weighted_product(
      r, kIntegerConv,
      "The same for ConvInteger, on images with their channels last. A rewrite makes it.")
      .with(ConvSettings::declare)
      .infer(IntegerConv::infer);
  r.kernel<IntegerConv>(kIntegerConv, dtypes);
}

}  // namespace opdock::cpu
