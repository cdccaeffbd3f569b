// Convolution as a product whose rows are the pixels of the whole batch, read where they lie.
#include <numeric>
#include <utility>

#include "compute/padded_windows.hpp"
#include "compute/parallel.hpp"
#include "inference/algorithm.hpp"
#include "inference/panels.hpp"
#include "simd/narrowing.hpp"

namespace opdock::cpu {
namespace {

constexpr int64_t kRowMultiple = 6;  // a tile's
constexpr int64_t kLeastTaskWork = int64_t{1} << 19;

// How the output is cut into tasks.
struct Tasks {
  int64_t rows;
  int64_t columns;
  int64_t row_parts;
  int64_t column_parts;

  Tasks(const ConvShape& shape, int64_t threads) {
    const int64_t pixels = shape.batch * shape.pixels();
    const int64_t depth = std::max<int64_t>(shape.depth(), 1);
    const int64_t panel = product_loops().panel_width;
    const int64_t wanted =
        threads == 1 ? 1
                     : std::clamp<int64_t>(pixels * shape.filters / ceil_div(kLeastTaskWork, depth),
                                           1, 4 * threads);
    columns = std::min(cached_columns(depth), round_up(shape.filters, panel));
    // Weights that stay cached leave the rows free to be few. Others are read again for each block
    // of rows, which should therefore fill its share of the cache.
    const int64_t most_rows =
        columns >= shape.filters
            ? 192
            : std::max<int64_t>(98304 / std::max<int64_t>(shape.channels, 1), 200);
    row_parts = ceil_div(pixels, most_rows);
    const int64_t lacking = ceil_div(wanted, shape.groups * row_parts);
    if (pixels < shape.filters)
      columns = std::min(columns, round_up(ceil_div(shape.filters, lacking), panel));
    column_parts = ceil_div(shape.filters, columns);
    if (shape.groups * row_parts * column_parts < wanted) {
      row_parts =
          column_parts % threads == 0
              ? row_parts
              : round_up(std::max(row_parts, std::min(ceil_div(wanted, column_parts), pixels / 48)),
                         std::min(threads, wanted));
    }
    rows = round_up(ceil_div(pixels, row_parts), kRowMultiple);
    row_parts = ceil_div(pixels, rows);
  }
};

class Direct final : public ConvAlgorithm {
 public:
  explicit Direct(bool rounds) : rounds_(rounds) {}

  const char* name() const override { return rounds_ ? "direct in bfloat16" : "direct"; }
  int64_t packed_size(const ConvShape& shape) const override {
    return shape.groups * group_size(in_words(shape));
  }

  void pack(const ConvShape& shape, const Filters& filters, float* packed) const override {
    const int64_t channels = rounds_ ? round_up(shape.channels, 2) : shape.channels;
    const int64_t depth = channels * shape.taps();
    std::vector<float> wide(rounds_ ? cpu::packed_size(depth, shape.filters) : 0);
    for (int64_t group = 0; group < shape.groups; ++group, packed += group_size(in_words(shape))) {
      float* panels = rounds_ ? wide.data() : packed;
      std::fill_n(panels, cpu::packed_size(depth, shape.filters), 0.0F);
      int64_t known_row = -1;
      std::lldiv_t tap{};
      for_each_packed(depth, shape.filters, [&](int64_t row, int64_t filter, int64_t at) {
        if (std::exchange(known_row, row) != row) tap = std::lldiv(row, channels);
        if (tap.rem < shape.channels)
          panels[at] = filters.at(group * shape.filters + filter, tap.rem, tap.quot);
      });
      if (rounds_) narrow_panels(PanelFormat::rounded, panels, depth, shape.filters, packed);
    }
  }

  void run(const RunContext& c, const ConvShape& given, const ConvOperands& operands) override {
    const Image image = padded(c, given, operands.x);
    const ConvShape shape = in_words(given);
    const bool is_plain = shape.taps() == 1 && shape.pixels() == image.height * image.width &&
                          shape.window.product(&WindowAxis::stride) == 1;
    if (!is_plain) find_taps(shape, image);
    const Tasks tasks(shape, c.thread_count());
    const int64_t filters = shape.groups * shape.filters;
    const bool is_scaled = std::count(operands.factors, operands.factors + filters, 1.0F) < filters;
    auto* all_offsets = c.scratch<int64_t>(tasks.rows * c.thread_count());
    c.parallel_for(
        shape.groups * tasks.row_parts * tasks.column_parts, 1,
        [&](int64_t task, int64_t, int worker) {
          const int64_t column = task % tasks.column_parts * tasks.columns;
          const int64_t group = task / tasks.column_parts % shape.groups;
          const int64_t row = task / tasks.column_parts / shape.groups * tasks.rows;
          const int64_t filter = group * shape.filters + column;
          Product p{
              .rows = std::min(tasks.rows, shape.batch * shape.pixels() - row),
              .columns = std::min(tasks.columns, shape.filters - column),
              .depth = shape.depth(),
              .a = image.data + group * shape.channels + (is_plain ? row * image.channels : 0),
              .a_stride = image.channels,
              .panels = operands.packed + group * group_size(shape) + column * shape.depth(),
              .c = operands.y + row * filters + filter,
              .c_stride = filters,
              .bias = operands.bias + filter,
              .addend =
                  operands.addend == nullptr ? nullptr : operands.addend + row * filters + filter,
              .factors = is_scaled ? operands.factors + filter : nullptr,
              .activation = operands.activation.from(filter),
              .format = rounds_ ? PanelFormat::rounded : PanelFormat::float32};
          if (!is_plain) {
            int64_t* offsets = all_offsets + worker * tasks.rows;
            find_windows(shape.window.axes[1], shape.window.axes[2], image.channels, row, p.rows,
                         offsets);
            p.row_offsets = offsets;
            p.depth_offsets = tap_offsets_.data();
          }
          multiply_streaming(p, operands.packed + shape.groups * group_size(shape));
          operands.finish(p.c, p.rows, p.columns, filters, worker);
        });
  }

 private:
  struct Image {
    const float* data;
    int64_t height;
    int64_t width;
    int64_t channels;
  };

  static int64_t group_size(const ConvShape& shape) {
    return cpu::packed_size(shape.depth(), shape.filters);
  }

  // Where it rounds, a word holds two channels.
  ConvShape in_words(ConvShape shape) const {
    if (rounds_) shape.channels = ceil_div(shape.channels, 2);
    return shape;
  }

  void copy_pixels(const float* source, int64_t count, int64_t channels, float* target) const {
    if (!rounds_) return void(std::copy_n(source, count * channels, target));
    const auto round_row = narrowing_loops().round_row;
    if (channels % 2 == 0) return round_row(source, count * channels, target);
    for (int64_t i = 0; i < count; ++i)
      round_row(source + i * channels, channels, target + i * ceil_div(channels, 2));
  }

  Image padded(const RunContext& c, const ConvShape& shape, const float* x) const {
    const WindowAxis& down = shape.window.axes[1];
    const WindowAxis& across = shape.window.axes[2];
    const int64_t channels = shape.groups * shape.channels;
    Image image{x, down.padded_size(), across.padded_size(),
                shape.groups * in_words(shape).channels};
    if (!rounds_ && image.height == down.size && image.width == across.size) return image;
    const int64_t length = dim_product(image.width, image.channels);
    auto* copy = c.scratch<float>(dim_product(dim_product(shape.batch, image.height), length));
    for_each_row(c, shape.batch * image.height, length, [&](int64_t row) {
      const int64_t inside = row % image.height - down.input_start();
      float* target = copy + row * length;
      float* end = target + length;
      if (inside >= 0 && inside < down.size) {
        target = std::fill_n(target, across.input_start() * image.channels, 0.0F);
        copy_pixels(x + (row / image.height * down.size + inside) * across.size * channels,
                    across.size, channels, target);
        target += across.size * image.channels;
      }
      std::fill(target, end, 0.0F);
    });
    image.data = copy;
    return image;
  }

  void find_taps(const ConvShape& shape, const Image& image) {
    if (std::exchange(tabled_width_, image.width) == image.width) return;
    const WindowAxis& down = shape.window.axes[1];
    const WindowAxis& across = shape.window.axes[2];
    tap_offsets_.resize(std::max<int64_t>(shape.depth(), 1));
    auto offset = tap_offsets_.begin();
    for (int64_t y = 0; y < down.kernel; ++y) {
      for (int64_t x = 0; x < across.kernel; ++x, offset += shape.channels) {
        std::iota(offset, offset + shape.channels,
                  (y * down.dilation * image.width + x * across.dilation) * image.channels);
      }
    }
  }

  bool rounds_;
  std::vector<int64_t> tap_offsets_;
  int64_t tabled_width_ = -1;
};

}  // namespace

std::unique_ptr<ConvAlgorithm> make_direct(bool rounds) { return std::make_unique<Direct>(rounds); }

}  // namespace opdock::cpu
