#include "compute/transposed_convolution.hpp"

#include <cmath>

#include "compute/gemm.hpp"
#include "simd/interleave.hpp"
#include "simd/rows.hpp"

namespace opdock::cpu {
namespace {

// A task takes whole rows of about this many cells. A cell is stride x stride output pixels.
constexpr int64_t kCellsPerTask = 256;
constexpr int64_t kLeastTransposedWork = int64_t{1} << 17;

// One axis, in cells.
struct Phases : WindowAxis {
  int64_t taps(int64_t phase) const { return kernel / stride + (phase < kernel % stride ? 1 : 0); }
  int64_t taps_before(int64_t phase) const {
    return phase * (kernel / stride) + std::min(phase, kernel % stride);
  }
  // The cells whose position `phase` lies in the output.
  int64_t begin(int64_t phase) const { return (head - phase + stride - 1) / stride; }
  int64_t end(int64_t phase) const { return (head + size - phase + stride - 1) / stride; }

  int64_t first_cell() const { return head / stride; }
  int64_t cells() const { return end(0) - first_cell(); }
};

// The right factors: for each group and phase of the height, a matrix with a row for each
// (tap of the height, input pixel of the row, input channel).
struct Factors {
  explicit Factors(const ConvShape& shape)
      : height{shape.window.axes[1]},
        width{shape.window.axes[2]},
        tap_depth(width.taps(0) * shape.filters),
        columns(dim_product(width.stride, shape.channels)),
        tap_size(packed_size(tap_depth, columns)) {}

  int64_t offset(int64_t group, int64_t phase) const {
    return dim_product(group * height.kernel + height.taps_before(phase), tap_size);
  }

  Phases height;
  Phases width;
  int64_t tap_depth;
  int64_t columns;  // phase of the width, output channel
  int64_t tap_size;
};

void fill_factor(const ConvShape& shape, const Factors& f, const float* weights, int64_t phase,
                 float* matrix) {
  const bool is_nhwc = shape.order == Order::nhwc;
  const int64_t channel_step = is_nhwc ? 1 : shape.taps();
  for (int64_t i = phase; i < f.height.kernel; i += f.height.stride) {
    for (int64_t j = 0; j < f.width.kernel; ++j) {
      const int64_t pixel = f.width.taps(0) - 1 - j / f.width.stride;
      const int64_t row = i / f.height.stride * f.tap_depth + pixel * shape.filters;
      const float* tap = weights + (i * f.width.kernel + j) * (is_nhwc ? shape.channels : 1);
      for (int64_t k = 0; k < shape.filters; ++k) {
        float* target = matrix + (row + k) * f.columns + j % f.width.stride * shape.channels;
        for (int64_t m = 0; m < shape.channels; ++m) {
          target[m] = tap[k * shape.depth() + m * channel_step];
        }
      }
    }
  }
}

// Moves one row of one group between a batch of images and packed pixels.
struct ImageRows {
  Order order;
  int64_t groups;
  int64_t channels;  // in one group
  int64_t height;
  int64_t width;

  int64_t offset(int64_t image, int64_t group, int64_t row, int64_t column) const {
    if (order == Order::nhwc) {
      return (((image * height + row) * width + column) * groups + group) * channels;
    }
    return ((image * groups + group) * channels * height + row) * width + column;
  }
  void read(const float* source, int64_t count, float* pixels) const {
    order == Order::nchw
        ? transpose_matrix(source, height * width, channels, count, pixels, channels)
        : copy(source, groups * channels, count, pixels, channels);
  }
  void write(const float* pixels, float* target) const {
    order == Order::nchw
        ? transpose_matrix(pixels, channels, width, channels, target, height * width)
        : copy(pixels, channels, width, target, groups * channels);
  }
  void copy(const float* source, int64_t step, int64_t count, float* target,
            int64_t target_step) const {
    if (groups == 1) return void(std::copy_n(source, count * channels, target));
    for (int64_t i = 0; i < count; ++i) {
      std::copy_n(source + i * step, channels, target + i * target_step);
    }
  }
};

// A task copies the input that a band of cells needs, padded and with channels last, and then
// computes the band one phase at a time.
class Bands : Factors {
 public:
  Bands(const RunContext& c, const ConvShape& shape, const float* bias)
      : Factors(shape),
        in_{shape.order, shape.groups, shape.filters, height.steps, width.steps},
        out_{shape.order, shape.groups, shape.channels, height.size, width.size},
        per_image_(ceil_div(height.cells(), ceil_div(kCellsPerTask, width.cells()))),
        rows_(ceil_div(height.cells(), per_image_)),
        pitch_(dim_product(width.cells() + width.taps(0) - 1, shape.filters)),
        strip_size_(round_up(dim_product(rows_ + height.taps(0) - 1, pitch_), 16)),
        results_size_(round_up(dim_product(rows_ * width.cells(), columns), 16)),
        long_columns_(width.kernel % width.stride * shape.channels),
        copies_(long_columns_ > 0 ? 2 : 1),
        memory_(
            c.scratch<float>(dim_product(strip_size_ + results_size_, copies_ * c.thread_count()))),
        cell_offsets_(c.scratch<int64_t>(rows_ * width.cells())),
        tap_offsets_(c.scratch<int64_t>(height.taps(0) * tap_depth + 1)),
        short_tap_offsets_(c.scratch<int64_t>(height.taps(0) * tap_depth + 1)),
        biases_(bias == nullptr ? nullptr : c.scratch<float>(shape.groups * columns)) {
    for (int64_t row = 0, *next = cell_offsets_; row < rows_; ++row) {
      for (int64_t i = 0; i < width.cells(); ++i) *next++ = row * pitch_ + i * shape.filters;
    }
    for (int64_t tap = 0, *next = tap_offsets_; tap < height.taps(0); ++tap) {
      for (int64_t k = 0; k < tap_depth; ++k) *next++ = (height.taps(0) - 1 - tap) * pitch_ + k;
    }
    for (int64_t k = 0; k < height.taps(0) * tap_depth; ++k)
      short_tap_offsets_[k] = tap_offsets_[k] + (k % tap_depth < shape.filters ? strip_size_ : 0);
    for (int64_t i = 0; bias != nullptr && i < shape.groups * width.stride; ++i) {
      std::copy_n(bias + i / width.stride * shape.channels, shape.channels,
                  biases_ + i * shape.channels);
    }
  }

  int64_t tasks_per_image() const { return per_image_ * in_.groups; }
  int64_t task_work() const { return rows_ * width.cells() * (offset(1, 0) + columns); }

  void run(int64_t task, int worker, const float* x, const float* packed, float* y) const {
    const int64_t image = task / tasks_per_image();
    const int64_t group = task / per_image_ % in_.groups;
    const int64_t top = height.first_cell() + task % per_image_ * rows_;
    float* strip = memory_ + worker * copies_ * (strip_size_ + results_size_);
    float* results = strip + copies_ * strip_size_;
    gather(x, image, group, top, strip);
    const int64_t gathered = (rows_ + height.taps(0) - 1) * pitch_;
    const bool redoes = long_columns_ > 0 && !std::isfinite(row_loops().sum(strip, gathered));
    if (redoes) std::fill_n(strip + strip_size_, strip_size_, 0.0F);
    for (int64_t phase = 0; phase < height.stride; ++phase) {
      const int64_t begin = std::max(top, height.begin(phase));
      const int64_t end = std::min(top + rows_, height.end(phase));
      if (begin >= end) continue;
      const int64_t depth = height.taps(phase) * tap_depth;
      const Product product{.rows = (end - begin) * width.cells(),
                            .columns = columns,
                            .depth = depth,
                            .a = strip + (begin - top) * pitch_,
                            .row_offsets = cell_offsets_,
                            .depth_offsets = tap_offsets_,
                            .panels = packed + offset(group, phase),
                            .packed_depth = depth,
                            .c = results,
                            .c_stride = columns,
                            .bias = biases_ == nullptr ? nullptr : biases_ + group * columns};
      multiply_in_blocks(product);
      if (redoes) redo_short_phases(product);
      const float* row = results + width.head % width.stride * out_.channels;
      for (int64_t cell = begin; cell < end; ++cell, row += width.cells() * columns) {
        const int64_t at = cell * height.stride + phase - height.head;
        out_.write(row, y + out_.offset(image, group, at, 0));
      }
    }
  }

 private:
  // Where the stride does not divide the kernel, the later phases of the width have one tap less.
  // Their weight 0 for that pixel makes NaN of an infinity, so this reads zeros in its place.
  void redo_short_phases(Product product) const {
    float* results = product.c;
    product.depth_offsets = short_tap_offsets_;
    product.c += results_size_;
    multiply_in_blocks(product);
    for (int64_t at = 0; at < product.rows * columns; at += columns)
      std::copy(product.c + at + long_columns_, product.c + at + columns,
                results + at + long_columns_);
  }

  void gather(const float* x, int64_t image, int64_t group, int64_t top, float* strip) const {
    const int64_t left = width.first_cell() - (width.taps(0) - 1);
    const int64_t begin = std::max<int64_t>(left, 0);
    const int64_t end = std::min(width.end(0), in_.width);
    for (int64_t row = top - (height.taps(0) - 1); row < top + rows_; ++row, strip += pitch_) {
      if (row < 0 || row >= in_.height || begin >= end) {
        std::fill_n(strip, pitch_, 0.0F);
        continue;
      }
      float* pixels = std::fill_n(strip, (begin - left) * in_.channels, 0.0F);
      in_.read(x + in_.offset(image, group, row, begin), end - begin, pixels);
      std::fill(pixels + (end - begin) * in_.channels, strip + pitch_, 0.0F);
    }
  }

  ImageRows in_;
  ImageRows out_;
  int64_t per_image_;  // bands, for each group
  int64_t rows_;       // of cells, in a band
  int64_t pitch_;      // between the strip's rows
  int64_t strip_size_;
  int64_t results_size_;
  int64_t long_columns_;  // those of the phases with one more tap; 0 if all have as many
  int64_t copies_;        // of the strip and the results: the second is for redo_short_phases
  float* memory_;
  int64_t* cell_offsets_;
  int64_t* tap_offsets_;
  int64_t* short_tap_offsets_;
  float* biases_;  // one for each column
};

}  // namespace

int64_t packed_phases_size(const ConvShape& shape) {
  return Factors(shape).offset(shape.groups, 0);
}

int64_t unpacked_phase_size(const ConvShape& shape) {
  const Factors f(shape);
  return dim_product(f.height.taps(0) * f.tap_depth, f.columns);
}

void pack_phases(const ConvShape& shape, const float* weights, float* matrix, float* packed) {
  const Factors f(shape);
  if (f.tap_size == 0) return;
  for (int64_t group = 0; group < shape.groups; ++group) {
    for (int64_t phase = 0; phase < std::min(f.height.stride, f.height.kernel); ++phase) {
      const int64_t depth = f.height.taps(phase) * f.tap_depth;
      std::fill_n(matrix, depth * f.columns, 0.0F);
      fill_factor(shape, f, weights + group * shape.filters * shape.depth(), phase, matrix);
      pack(Matrix::row_major(matrix, depth, f.columns), packed + f.offset(group, phase));
    }
  }
}

void convolve_transposed(const RunContext& c, const ConvShape& shape, const float* x,
                         const float* packed, const float* bias, float* y) {
  const Bands bands(c, shape, bias);
  c.parallel_for(shape.batch * bands.tasks_per_image(),
                 ceil_div(kLeastTransposedWork, bands.task_work()),
                 [&](int64_t begin, int64_t end, int worker) {
                   for (int64_t task = begin; task < end; ++task) {
                     bands.run(task, worker, x, packed, y);
                   }
                 });
}

}  // namespace opdock::cpu
