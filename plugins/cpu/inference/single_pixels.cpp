// Convolution of scattered output pixels: their windows are copied out, and multiplied as rows.
#include "compute/gemm.hpp"
#include "compute/window_runs.hpp"
#include "inference/algorithm.hpp"
#include "simd/arithmetic.hpp"

namespace opdock::cpu {
namespace {

constexpr int64_t kWindowsAtOnce = 192;

// In the order of a filter's weights.
void copy_window(const ConvShape& shape, const ConvOperands& operands, int64_t pixel, float* row) {
  const WindowAxis& down = shape.window.axes[1];
  const WindowAxis& across = shape.window.axes[2];
  const Taps rows(down, pixel / across.steps % down.steps);
  const Taps columns(across, pixel % across.steps);
  std::fill_n(row, shape.depth(), 0.0F);
  for (int64_t y = 0; y < rows.count; ++y) {
    const int64_t line = pixel / shape.pixels() * down.size + rows.position + y * down.dilation;
    for (int64_t x = 0; x < columns.count; ++x) {
      const int64_t tap = (rows.first + y) * across.kernel + columns.first + x;
      const float* source =
          operands.x +
          (line * across.size + columns.position + x * across.dilation) * shape.channels;
      for (int64_t channel = 0; channel < shape.channels; ++channel)
        row[operands.filters.position(channel, tap)] = source[channel];
    }
  }
}

}  // namespace

void convolve_pixels(const RunContext& c, const ConvShape& shape, const ConvOperands& operands,
                     std::span<const int64_t> pixels, int64_t first_filter, int64_t filters) {
  if (pixels.empty()) return;
  const int64_t depth = shape.depth();
  const float* bias = operands.bias + first_filter;
  const int64_t block = std::min(kWindowsAtOnce, std::ssize(pixels));
  auto* packed = c.scratch<float>(packed_size(depth, filters));
  pack(Matrix::row_major(operands.filters.weights + first_filter * depth, filters, depth)
           .transposed(),
       packed);
  const int64_t worker_size = block * (depth + filters) + filters;
  auto* memory = c.scratch<float>(worker_size * c.thread_count());
  c.parallel_for(std::ssize(pixels), block, [&](int64_t begin, int64_t end, int worker) {
    float* windows = memory + worker * worker_size;
    float* sums = windows + block * depth;
    float* shifts = sums + block * filters;
    for (int64_t i = begin; i < end; ++i)
      copy_window(shape, operands, pixels[i], windows + (i - begin) * depth);
    multiply_in_blocks({.rows = end - begin,
                        .columns = filters,
                        .depth = depth,
                        .a = windows,
                        .a_stride = depth,
                        .panels = packed,
                        .packed_depth = depth,
                        .c = sums,
                        .c_stride = filters});
    for (int64_t i = begin; i < end; ++i, sums += filters) {
      const int64_t at = pixels[i] * shape.filters + first_filter;
      if (operands.addend != nullptr)
        map(arithmetic_loops().add.both, {}, {bias, operands.addend + at}, {shifts}, filters);
      channelwise_loops().affine(
          sums, operands.factors + first_filter, operands.addend != nullptr ? shifts : bias,
          operands.activation.from(first_filter), operands.y + at, 1, filters);
    }
  });
}

}  // namespace opdock::cpu
