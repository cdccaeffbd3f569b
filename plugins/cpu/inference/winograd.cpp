// Winograd's convolution: tiles of the image and the filters are transformed so that a tile's
// outputs come from one product for each of its planes. That spreads the rounding errors of each
// pixel over its whole tile, so tiles with an outlier, an infinity or a NaN are computed directly.
// They are told by their pixels and, as a pixel may be an outlier to some filters alone, by their
// results.
#include "simd/winograd.hpp"

#include <cmath>
#include <utility>

#include "compute/parallel.hpp"
#include "inference/algorithm.hpp"
#include "inference/panels.hpp"

namespace opdock::cpu {
namespace {

constexpr int kMostSide = 6;
// Filters are packed in blocks of this many, each with all its planes, in the order of their use.
constexpr int64_t kFilterBlock = 64;
// A task's transformed tiles should leave the level 2 cache room for the weights that stream by.
constexpr int64_t kMostTransformedFloats = 160 << 10;

// A tile's errors are about 1e-6 of its largest pixel. That pixel may be 32 times the norm of the
// tile's smallest window; this is the square.
constexpr float kLargestEnergyRatio = 32 * 32;
// With this scale, a pixel that would overflow the transform has an infinite energy.
constexpr float kLeastChannelScale = 1e-12F;

using Line = std::array<float, kMostSide>;

Line transform_filter(int tile_side, float a, float b, float c) {
  if (tile_side == 2) return {a, (a + b + c) / 2, (a - b + c) / 2, c};
  constexpr float kSixth = 1.0F / 6;
  return {a / 4,
          -kSixth * (a + b + c),
          -kSixth * (a - b + c),
          kSixth * (a / 4 + b / 2 + c),
          kSixth * (a / 4 - b / 2 + c),
          c};
}

class Winograd final : public ConvAlgorithm {
 public:
  explicit Winograd(int tile_side)
      : tile_(tile_side), side_(tile_side + 2), planes_(side_ * side_) {}

  const char* name() const override { return tile_ == 2 ? "winograd 2" : "winograd 4"; }
  // After the planes comes each channel's scale, which is its largest weight.
  int64_t packed_size(const ConvShape& shape) const override {
    return planes_size(shape) + shape.channels;
  }

  void pack(const ConvShape& shape, const Filters& filters, float* packed) const override {
    float* scales = std::fill_n(packed, planes_size(shape), 0.0F);
    std::fill_n(scales, shape.channels, kLeastChannelScale);
    for (int64_t first = 0; first < shape.filters; first += kFilterBlock) {
      const int64_t count = std::min(kFilterBlock, shape.filters - first);
      const int64_t plane_size = cpu::packed_size(shape.channels, count);
      for_each_packed(shape.channels, count, [&](int64_t channel, int64_t filter, int64_t at) {
        float taps[9];
        float scale = scales[channel];
        for (int tap = 0; tap < 9; ++tap) {
          taps[tap] = filters.at(first + filter, channel, tap);
          scale = std::max(scale, std::abs(taps[tap]));
        }
        scales[channel] = scale;
        Line columns[3];
        for (int x = 0; x < 3; ++x)
          columns[x] = transform_filter(tile_, taps[x], taps[3 + x], taps[6 + x]);
        for (int y = 0; y < side_; ++y) {
          const Line row = transform_filter(tile_, columns[0][y], columns[1][y], columns[2][y]);
          for (int x = 0; x < side_; ++x) packed[(y * side_ + x) * plane_size + at] = row[x];
        }
      });
      packed += planes_ * plane_size;
    }
  }

  void run(const RunContext& c, const ConvShape& shape, const ConvOperands& operands) override {
    const int64_t tiles = shape.batch * tiles_along(shape, 1) * tiles_along(shape, 2);
    const int64_t filter_parts = ceil_div(shape.filters, kFilterBlock);
    const int64_t block = tile_block(shape, tiles, filter_parts, c.thread_count());
    // An odd number of cache lines for each plane spreads the planes over the cache's sets.
    const int64_t input_plane = round_up(block * shape.channels, 32) + 16;
    const int64_t output_plane = block * kFilterBlock + 16;
    const int64_t worker_size = planes_ * (input_plane + output_plane);
    auto* memory = c.scratch<float>(worker_size * c.thread_count());
    auto* padding = c.scratch<float>(shape.channels);
    auto* held =
        c.scratch<int64_t>(c.thread_count());  // the block that each worker has transformed
    std::fill_n(padding, shape.channels, 0.0F);
    std::fill_n(held, c.thread_count(), -1);
    const bool* is_even = find_even_tiles(c, shape, operands, tiles);
    auto* is_written = c.scratch<bool>(filter_parts * tiles);

    c.parallel_for(
        ceil_div(tiles, block) * filter_parts, 1, [&](int64_t task, int64_t, int worker) {
          const int64_t first = task / filter_parts * block;
          const int64_t count = std::min(block, tiles - first);
          const int64_t filter = task % filter_parts * kFilterBlock;
          const int64_t filters = std::min(kFilterBlock, shape.filters - filter);
          float* inputs = memory + worker * worker_size;
          float* products = inputs + planes_ * input_plane;
          if (std::exchange(held[worker], first) != first) {
            for (int64_t i = 0; i < count; ++i)
              read_tile(shape, operands.x, padding, first + i, inputs + i * shape.channels,
                        input_plane);
          }
          const float* weights = operands.packed + planes_ * shape.channels * filter;
          for (int64_t plane = 0; plane < planes_; ++plane) {
            multiply_streaming(
                {.rows = count,
                 .columns = filters,
                 .depth = shape.channels,
                 .a = inputs + plane * input_plane,
                 .a_stride = shape.channels,
                 .panels = weights + plane * cpu::packed_size(shape.channels, filters),
                 .c = products + plane * output_plane,
                 .c_stride = kFilterBlock},
                operands.packed + packed_size(shape));
          }
          for (int64_t i = 0; i < count; ++i) {
            is_written[task % filter_parts * tiles + first + i] =
                is_even[first + i] && write_tile(shape, operands, first + i, filter, filters,
                                                 products + i * kFilterBlock, output_plane);
          }
        });
    // Neighbouring blocks of filters that lack the same tiles share their windows.
    for (int64_t part = 0, end = 1; part < filter_parts; part = end++) {
      const std::span<const bool> done(is_written + part * tiles, tiles);
      while (end < filter_parts && std::equal(done.begin(), done.end(), is_written + end * tiles))
        ++end;
      const int64_t filter = part * kFilterBlock;
      convolve_pixels(c, shape, operands, pixels_left_out(c, shape, done), filter,
                      std::min(end * kFilterBlock, shape.filters) - filter);
    }
    if (operands.steps == nullptr) return;
    c.parallel_for(shape.batch * shape.output_size(), kGrain,
                   [&](int64_t begin, int64_t end, int worker) {
                     operands.finish(operands.y + begin, 1, end - begin, end - begin, worker);
                   });
  }

 private:
  struct Corner {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  int64_t planes_size(const ConvShape& shape) const {
    return planes_ * cpu::packed_size(shape.channels, shape.filters);
  }

  int64_t tiles_along(const ConvShape& shape, int axis) const {
    return ceil_div(shape.window.axes[axis].steps, tile_);
  }

  Corner corner_of(const ConvShape& shape, int64_t tile) const {
    const int64_t line = tile / tiles_along(shape, 2);
    return {line / tiles_along(shape, 1), line % tiles_along(shape, 1) * tile_,
            tile % tiles_along(shape, 2) * tile_};
  }

  // A pixel's energy is the sum of the squares of its channels, each times its scale. They are laid
  // out with the padding, and up to whole tiles.
  const bool* find_even_tiles(const RunContext& c, const ConvShape& shape,
                              const ConvOperands& operands, int64_t tiles) const {
    const WindowAxis& down = shape.window.axes[1];
    const WindowAxis& across = shape.window.axes[2];
    const int64_t height = tiles_along(shape, 1) * tile_ + 2;
    const int64_t width = tiles_along(shape, 2) * tile_ + 2;
    auto* energies = c.scratch<float>(shape.batch * height * width);
    for_each_row(c, shape.batch * height, width * shape.channels / 4, [&](int64_t row) {
      std::fill_n(energies + row * width, width, 0.0F);
      const int64_t y = row % height - down.head;
      if (y < 0 || y >= down.size) return;
      loops_.measure(operands.x + (row / height * down.size + y) * across.size * shape.channels,
                     operands.packed + planes_size(shape), across.size, shape.channels,
                     energies + row * width + across.head);
    });
    auto* is_even = c.scratch<bool>(tiles);
    for_each_row(c, tiles, planes_, [&](int64_t tile) {
      const Corner corner = corner_of(shape, tile);
      is_even[tile] =
          has_even_energy(energies + (corner.image * height + corner.y) * width + corner.x, width,
                          std::min<int64_t>(tile_, down.steps - corner.y),
                          std::min<int64_t>(tile_, across.steps - corner.x));
    });
    return is_even;
  }

  // For a tile with that many rows and columns of outputs.
  static bool has_even_energy(const float* energy, int64_t stride, int64_t rows, int64_t columns) {
    float largest = 0;
    float least = std::numeric_limits<float>::max();
    float total = 0;
    for (int64_t y = 0; y < rows; ++y, energy += stride) {
      Line sums;
      for (int64_t x = 0; x < columns + 2; ++x) {
        sums[x] = energy[x] + energy[stride + x] + energy[2 * stride + x];
        largest = std::max(largest, sums[x]);
        total += sums[x];
      }
      for (int64_t x = 0; x < columns; ++x)
        least = std::min(least, sums[x] + sums[x + 1] + sums[x + 2]);
    }
    return std::isfinite(total) && largest <= kLargestEnergyRatio * least;
  }

  std::span<const int64_t> pixels_left_out(const RunContext& c, const ConvShape& shape,
                                           std::span<const bool> is_written) const {
    const int64_t missing = std::ranges::count(is_written, false);
    if (missing == 0) return {};
    const int64_t height = shape.window.axes[1].steps;
    const int64_t width = shape.window.axes[2].steps;
    auto* const pixels = c.scratch<int64_t>(missing * tile_ * tile_);
    int64_t* next = pixels;
    for (int64_t tile = 0; tile < std::ssize(is_written); ++tile) {
      if (is_written[tile]) continue;
      const Corner corner = corner_of(shape, tile);
      for (int64_t y = corner.y; y < std::min(corner.y + tile_, height); ++y) {
        for (int64_t x = corner.x; x < std::min(corner.x + tile_, width); ++x)
          *next++ = (corner.image * height + y) * width + x;
      }
    }
    return {pixels, next};
  }

  // The weights are read once for each block, so large weights want few blocks.
  int64_t tile_block(const ConvShape& shape, int64_t tiles, int64_t filter_parts,
                     int64_t threads) const {
    const bool weights_stay = planes_size(shape) <= kMostTransformedFloats;
    const int64_t most =
        weights_stay
            ? 12
            : std::max<int64_t>(
                  kMostTransformedFloats / (planes_ * (shape.channels + kFilterBlock)), 30);
    int64_t blocks = ceil_div(tiles, most);
    if (blocks * filter_parts % threads != 0 && tiles >= 6 * threads)
      blocks = round_up(blocks, threads);
    return blocks == 1 ? tiles : round_up(ceil_div(tiles, blocks), weights_stay ? 6 : 1);
  }

  void read_tile(const ConvShape& shape, const float* x, const float* padding, int64_t tile,
                 float* planes, int64_t stride) const {
    const WindowAxis& down = shape.window.axes[1];
    const WindowAxis& across = shape.window.axes[2];
    const Corner corner = corner_of(shape, tile);
    const float* pixels[kMostSide * kMostSide];
    const float** pixel = pixels;
    for (int64_t y = corner.y - down.head; y < corner.y - down.head + side_; ++y) {
      for (int64_t at = corner.x - across.head; at < corner.x - across.head + side_; ++at) {
        const bool is_inside = y >= 0 && y < down.size && at >= 0 && at < across.size;
        *pixel++ = is_inside
                       ? x + ((corner.image * down.size + y) * across.size + at) * shape.channels
                       : padding;
      }
    }
    loops_.transform_input(pixels, shape.channels, planes, stride);
  }

  bool write_tile(const ConvShape& shape, const ConvOperands& operands, int64_t tile,
                  int64_t filter, int64_t filters, float* planes, int64_t stride) const {
    const int64_t height = shape.window.axes[1].steps;
    const int64_t width = shape.window.axes[2].steps;
    const Corner corner = corner_of(shape, tile);
    const int64_t at =
        ((corner.image * height + corner.y) * width + corner.x) * shape.filters + filter;
    return loops_.transform_output(
        planes, stride,
        {operands.y + at, operands.addend == nullptr ? nullptr : operands.addend + at,
         operands.factors + filter, operands.bias + filter, filters,
         std::min<int64_t>(tile_, height - corner.y), std::min<int64_t>(tile_, width - corner.x),
         shape.filters, width * shape.filters, operands.activation.from(filter)});
  }

  int tile_;
  int side_;  // of what a tile reads
  int64_t planes_;
  const WinogradLoops& loops_ = winograd_loops(tile_);
};

}  // namespace

std::unique_ptr<ConvAlgorithm> make_winograd(int tile_side) {
  return std::make_unique<Winograd>(tile_side);
}

}  // namespace opdock::cpu
