// Exact products and convolutions of bytes. A matrix is an image whose pixels are its rows.
#include "simd/integer_product.hpp"
#include "compute/dtypes.hpp"
#include "fused/product_blocks.hpp"
#include "opdock/standard/convolution.hpp"
#include "simd/product.hpp"

namespace opdock::cpu {
namespace {

int32_t byte_at(const Tensor& tensor, int64_t position) {
  const auto byte = static_cast<uint8_t>(tensor.bytes()[tensor.count() == 1 ? 0 : position]);
  return tensor.dtype() == DType::int8 ? static_cast<int8_t>(byte) : byte;
}

// Where the weight of a column, a channel and a tap lies in W.
struct WeightStrides {
  int64_t column;
  int64_t channel;
};

// The left factor as the tile reads it, with a border of zero points.
class LeftImage {
 public:
  LeftImage(const RunContext& c, const ConvShape& shape)
      : shape_(shape),
        down_(shape.window.axes[1]),
        across_(shape.window.axes[2]),
        size_(integer_product_loops().left_size),
        pixel_(round_up(shape.channels, 4) * size_),
        line_(dim_product(across_.padded_size(), pixel_)) {
    const Tensor x = c.input(kLeft);
    const bool is_moved = size_ == 1 && x.dtype() == DType::int8;
    zero_point =
        (c.has_input(kLeftZero) ? byte_at(c.input(kLeftZero), 0) : 0) + (is_moved ? 128 : 0);
    const int64_t lines = shape.batch * down_.padded_size();
    const bool is_bare = shape.channels % 4 == 0 && down_.padded_size() == down_.size &&
                         across_.padded_size() == across_.size;
    data = x.bytes();
    if (is_bare && size_ == 1 && !is_moved) return;
    auto* copy = c.scratch<std::byte>(dim_product(lines, line_));
    data = copy;
    const auto convert = [&, loop = integer_product_loops().convert_left](
                             int64_t from, std::byte* target, int64_t count) {
      loop(x.bytes() + from, x.dtype() == DType::int8, target, count);
    };
    if (is_bare) {
      c.parallel_for(x.count(), 4 * kGrain, [&](int64_t begin, int64_t end) {
        convert(begin, copy + begin * size_, end - begin);
      });
      return;
    }
    for_each_row(c, lines, line_ / 4, [&](int64_t line) {
      const int64_t inside = line % down_.padded_size() - down_.input_start();
      std::byte* target = copy + line * line_;
      if (inside < 0 || inside >= down_.size) return blank(target, line_);
      const int64_t from =
          (line / down_.padded_size() * down_.size + inside) * across_.size * shape.channels;
      std::byte* start = target + across_.input_start() * pixel_;
      if (shape.channels % 4 == 0) {
        blank(target, start - target);
        convert(from, start, across_.size * shape.channels);
        return blank(start + across_.size * pixel_, across_.tail * pixel_);
      }
      blank(target, line_);
      for (int64_t i = 0; i < across_.size; ++i)
        convert(from + i * shape.channels, start + i * pixel_, shape.channels);
    });
  }

  // The taps of a window's row are one segment, unless they are dilated.
  int64_t taps_per_segment() const { return across_.dilation == 1 ? across_.kernel : 1; }
  int64_t segment_offset(int64_t segment) const {
    const int64_t tap = segment * taps_per_segment();
    return tap / across_.kernel * down_.dilation * line_ +
           tap % across_.kernel * across_.dilation * pixel_;
  }

  void find_rows(int64_t first, int64_t count, int64_t* offsets) const {
    for (int64_t line = first / across_.steps, x = first % across_.steps; count > 0;
         ++line, x = 0) {
      const int64_t y = line / down_.steps * down_.padded_size() + down_.window_start() +
                        line % down_.steps * down_.stride;
      for (; x < across_.steps && count > 0; ++x, --count)
        *offsets++ = y * line_ + (across_.window_start() + x * across_.stride) * pixel_;
    }
  }

  const std::byte* data;
  int32_t zero_point;

 private:
  void blank(std::byte* target, int64_t bytes) const {
    size_ == 1 ? void(std::fill_n(target, bytes, static_cast<std::byte>(zero_point)))
               : void(std::fill_n(reinterpret_cast<int16_t*>(target), bytes / 2,
                                  static_cast<int16_t>(zero_point)));
  }

  const ConvShape& shape_;
  const WindowAxis& down_;
  const WindowAxis& across_;
  int64_t size_;   // of an element
  int64_t pixel_;  // in bytes, as is this
  int64_t line_;
};

class ByteWeights {
 public:
  ByteWeights(const KernelSetup& setup, const ConvShape& shape, WeightStrides strides)
      : program_(setup, kProductOperands, true),
        width_(product_loops().panel_width),
        columns_(round_up(shape.filters, width_)),
        quads_(shape.taps() * ceil_div(shape.channels, 4)) {
    const Tensor w = setup.input(kWeights);
    const bool has_zero_points = setup.has_input(kWeightZero);
    if (!w.is_constant() || (has_zero_points && !setup.input(kWeightZero).is_constant()))
      decline("its weights must be constants");
    const int32_t shift = w.dtype() == DType::uint8 ? 128 : 0;
    zero_points_.resize(columns_);
    for (int64_t n = 0; n < shape.filters; ++n)
      zero_points_[n] = (has_zero_points ? byte_at(setup.input(kWeightZero), n) : 0) - shift;
    if (std::ranges::count(zero_points_, 0) == columns_) zero_points_.clear();
    column_sums_ = setup.derived<int32_t>(
        kWeights, concat("quads of ", shape.filters, " by ", strides.column),
        dim_product(columns_, quads_ + 1), [&](int32_t* words) { pack(w, shape, strides, words); });
  }

  void multiply(const RunContext& c, const ConvShape& shape) const {
    const LeftImage image(c, shape);
    const int64_t segments = shape.taps() / image.taps_per_segment();
    auto* segment_offsets = c.scratch<int64_t>(segments);
    for (int64_t s = 0; s < segments; ++s) segment_offsets[s] = image.segment_offset(s);
    const float* scales = for_each_column(c, kScale);
    const float* bias = for_each_column(c, kProductBias);
    const ProductBlocks blocks(c, 2 * quads_);
    const int64_t room = round_up(2 * quads_ * width_ + 2 * blocks.most_rows(), 16);
    auto* memory = c.scratch<int32_t>(room * c.thread_count());
    auto* all_offsets = c.scratch<int64_t>(blocks.most_rows() * c.thread_count());
    blocks.run(program_, [&](const ProductBlock& b) {
      int64_t* offsets = all_offsets + b.worker * blocks.most_rows();
      image.find_rows(b.row, b.rows, offsets);
      const auto from_column = [&](auto* values) {
        return values == nullptr ? nullptr : values + b.column;
      };
      integer_product_loops().multiply_bytes(
          {b.rows, b.columns, image.data, offsets, segment_offsets, segments, quads_ / segments,
           image.zero_point, column_sums_ + columns_ + b.column * quads_, column_sums_ + b.column,
           from_column(zero_points_.empty() ? nullptr : zero_points_.data()), from_column(scales),
           from_column(bias), b.c, b.stride, memory + b.worker * room});
    });
  }

 private:
  // The columns' sums, and then the panels. uint8 weights become int8, less 128.
  void pack(const Tensor& w, const ConvShape& shape, WeightStrides strides, int32_t* words) const {
    std::fill_n(words, columns_ * (quads_ + 1), 0);
    const std::array<int, 4> places = integer_product_loops().places;
    const auto* source = reinterpret_cast<const uint8_t*>(w.bytes());
    const int flip = w.dtype() == DType::uint8 ? 0x80 : 0;
    const int64_t per_tap = quads_ / shape.taps();
    for (int64_t first = 0; first < shape.filters; first += width_) {
      auto* panel = reinterpret_cast<int8_t*>(words + columns_ + first * quads_);
      const int64_t count = std::min(width_, shape.filters - first);
      for (int64_t channel = 0; channel < shape.channels; ++channel) {
        for (int64_t tap = 0; tap < shape.taps(); ++tap) {
          const uint8_t* from = source + first * strides.column + channel * strides.channel + tap;
          int8_t* to = panel + (tap * per_tap + channel / 4) * width_ * 4 + places[channel % 4];
          for (int64_t i = 0; i < count; ++i)
            words[first + i] += to[4 * i] = static_cast<int8_t>(from[i * strides.column] ^ flip);
        }
      }
    }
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

  Program program_;
  int64_t width_;
  int64_t columns_;  // in whole panels
  int64_t quads_;
  std::vector<int32_t> zero_points_;  // none if all are 0
  const int32_t* column_sums_;
};

void infer_bytes(const InferContext& c, const Shape& shape) {
  const int64_t columns = shape[shape.rank() - 1];
  require(c.input(kWeights).count() > 0, "it has no weights");
  require(c.has_input(kScale) || !c.has_input(kProductBias), "a bias needs a scale");
  if (c.has_input(kLeftZero)) c.expect_count(kLeftZero, 1, "one number");
  for (const int input : {kScale, kWeightZero}) {
    if (!c.has_input(input) || c.input(input).count() == 1) continue;
    c.expect_count(input, columns, "one for each column, or one for all");
    require(c.input(input).dim(-1) == columns, "'", c.input_name(input), "' is no row");
  }
  infer_weighted_product(c, shape, c.has_input(kScale) ? DType::float32 : DType::int32);
}

class IntegerProduct {
 public:
  explicit IntegerProduct(const KernelSetup& setup)
      : weights_(setup, shape_of(setup),
                 setup.flag("trans_b") ? WeightStrides{setup.input(kWeights).dim(1), 1}
                                       : WeightStrides{1, setup.input(kWeights).dim(1)}) {}

  static void infer(const InferContext& c) { infer_bytes(c, shape_by_matrix(c)); }

  void run(const RunContext& c) const { weights_.multiply(c, shape_of(c)); }

 private:
  template <class Context>
  static ConvShape shape_of(const Context& c) {
    const int64_t rows = c.output(0).shape().count(0, c.output(0).rank() - 1);
    const int64_t columns = c.output(0).dim(-1);
    ConvShape shape{
        .batch = 1, .channels = c.input(kWeights).count() / columns, .filters = columns};
    shape.window.axes[2].size = shape.window.axes[2].steps = rows;
    return shape;
  }

  ByteWeights weights_;
};

class IntegerConv {
 public:
  explicit IntegerConv(const KernelSetup& setup)
      : settings_(setup, 4),
        weights_(setup, shape_of(settings_, setup),
                 {setup.input(kWeights).shape().count(1), setup.input(kWeights).shape().count(2)}) {
  }

  static void infer(const InferContext& c) {
    c.expect_rank(kLeft, 4);
    require(order_of(c) == Order::nchw && c.integer("group") == 1,
            "its filters must be one group, in NCHW");
    const ConvShape shape = shape_of(ConvSettings(c, 4), c);
    infer_bytes(
        c, ImageShape{shape.batch, shape.filters, shape.window.output_extent()}.in(Order::nhwc));
  }

  void run(const RunContext& c) const { weights_.multiply(c, shape_of(settings_, c)); }

 private:
  template <class Context>
  static ConvShape shape_of(const ConvSettings& settings, const Context& c) {
    return settings.shape_for(ImageShape::of(c.input(kLeft).shape(), Order::nhwc).in(Order::nchw),
                              c.input(kWeights).shape());
  }

  ConvSettings settings_;
  ByteWeights weights_;
};

}  // namespace

void add_integer_product(Registry& r) {
  const std::vector<DTypes> dtypes{kBytes, kBytes,   kFloat32,         kBytes,
                                   kBytes, kFloat32, kFloat32 | kBytes};
  define_weighted_product(r, kIntegerProduct,
                          "MatMulInteger with a constant matrix, and the operators after it. With "
                          "a scale, the product is float32.")
      .attribute("trans_b", 0, "W is transposed.")
      .infer(IntegerProduct::infer);
  r.kernel<IntegerProduct>(kIntegerProduct, dtypes);

  define_weighted_product(
      r, kIntegerConv,
      "The same for ConvInteger, on images with their channels last. A rewrite makes it.")
      .with(ConvSettings::declare)
      .infer(IntegerConv::infer);
  r.kernel<IntegerConv>(kIntegerConv, dtypes);
}

}  // namespace opdock::cpu
