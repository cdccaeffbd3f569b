#include "compute/convolution.hpp"

#include <cstring>
#include <utility>

#include "compute/parallel.hpp"
#include "compute/reduction.hpp"
#include "simd/arithmetic.hpp"
#include "simd/rows.hpp"

namespace opdock::cpu {
namespace {

// A task's block of the output. Pixels come in multiples of the tile's rows and of a vector.
constexpr int64_t kMostPixels = 240;
constexpr int64_t kPixelMultiple = 48;
constexpr int64_t kMostFilters = 128;
constexpr int64_t kLeastTaskWork = int64_t{1} << 17;

int64_t pixel_block(int64_t pixels) {
  return round_up(ceil_div(pixels, ceil_div(pixels, kMostPixels)), kPixelMultiple);
}

// A padded image for each worker, which it keeps for as long as its tasks are about that image.
class ImageCache {
 public:
  ImageCache(const RunContext& c, const ConvShape& shape, const PaddedImage& layout,
             const float* images)
      : layout_(layout),
        images_(images),
        image_size_(shape.input_size()),
        memory_(c.scratch<float>(dim_product(layout.size(), c.thread_count()))),
        held_(c.scratch<int64_t>(c.thread_count())) {
    std::fill_n(held_, c.thread_count(), -1);
  }

  const float* get(int64_t image, int worker) const {
    const float* source = images_ + image * image_size_;
    if (layout_.size() == 0) return source;
    float* padded = memory_ + worker * layout_.size();
    if (held_[worker] < 0) std::fill_n(padded, layout_.size(), 0.0F);
    return std::exchange(held_[worker], image) == image ? padded : layout_.pad(source, padded);
  }

 private:
  const PaddedImage& layout_;
  const float* images_;
  int64_t image_size_;
  float* memory_;
  int64_t* held_;
};

void add_column_sums(const Matrix& matrix, float* sums) {
  if (matrix.is_transposed) {
    const auto sum = row_loops().sum;
    for (int64_t i = 0; i < matrix.columns; ++i) {
      sums[i] += sum(matrix.data + i * matrix.stride, matrix.rows);
    }
    return;
  }
  const ScalarLoop add = arithmetic_loops().add.both;
  for (int64_t i = 0; i < matrix.rows; ++i) {
    map(add, {}, {sums, matrix.data + i * matrix.stride}, {sums}, matrix.columns);
  }
}

// One group's filters with a column for each.
Matrix filter_matrix(const ConvShape& shape, const float* weights, int64_t group) {
  return Matrix::row_major(weights + group * shape.filters * shape.depth(), shape.filters,
                           shape.depth())
      .transposed();
}

// One group's part of one output image, with a row for each pixel.
Matrix output_matrix(const ConvShape& shape, const float* images, int64_t image, int64_t group) {
  const float* start = images + image * shape.output_size();
  if (shape.order == Order::nhwc)
    return {start + group * shape.filters, shape.pixels(), shape.filters,
            shape.groups * shape.filters};
  return Matrix::row_major(start + group * shape.filters * shape.pixels(), shape.filters,
                           shape.pixels())
      .transposed();
}

}  // namespace

void PaddedImage::lay_out(const ConvShape& shape) {
  shape_ = shape;
  const auto& axes = shape.window.axes;
  const bool is_nhwc = shape.order == Order::nhwc;
  const int64_t channels = shape.groups * shape.channels;
  bool is_padded = false;
  int64_t extent = is_nhwc ? channels : 1;
  int64_t first_window = 0;
  for (size_t i = kMaxWindowRank; i-- > 0;) {
    strides_[i] = extent;
    first_window += axes[i].window_start() * extent;
    extent = dim_product(extent, axes[i].padded_size());
    is_padded = is_padded || axes[i].padded_size() > axes[i].size;
  }
  // An odd number of cache lines for each plane spreads the planes over the cache's sets.
  if (is_padded) extent = round_up(extent, 32) + 16;
  channel_stride_ = is_nhwc ? 1 : extent;
  group_stride_ = shape.channels * channel_stride_;
  size_ = is_padded ? dim_product(extent, is_nhwc ? 1 : channels) : 0;

  const auto for_each_position = [&](int64_t WindowAxis::*count, int64_t WindowAxis::*step,
                                     const auto& visit) {
    for (int64_t d = 0; d < axes[0].*count; ++d) {
      for (int64_t h = 0; h < axes[1].*count; ++h) {
        for (int64_t w = 0; w < axes[2].*count; ++w) {
          visit(d * axes[0].*step * strides_[0] + h * axes[1].*step * strides_[1] +
                w * axes[2].*step * strides_[2]);
        }
      }
    }
  };
  pixel_offsets_.clear();
  for_each_position(&WindowAxis::steps, &WindowAxis::stride,
                    [&](int64_t offset) { pixel_offsets_.push_back(first_window + offset); });
  const int64_t taps = shape.taps();
  tap_offsets_.resize(std::max<int64_t>(shape.depth(), 1));
  int64_t tap = 0;
  for_each_position(&WindowAxis::kernel, &WindowAxis::dilation, [&](int64_t offset) {
    for (int64_t channel = 0; channel < shape.channels; ++channel) {
      tap_offsets_[is_nhwc ? tap * shape.channels + channel : channel * taps + tap] =
          offset + channel * channel_stride_;
    }
    ++tap;
  });
}

// Calls visit(offset in the image, offset in the padded image, length).
template <class Visit>
void PaddedImage::for_each_row(const Visit& visit) const {
  const auto& axes = shape_.window.axes;
  const int64_t planes = shape_.order == Order::nhwc ? 1 : shape_.groups * shape_.channels;
  const int64_t length = axes[2].size * strides_[2];
  int64_t plain = 0;
  for (int64_t plane = 0; plane < planes; ++plane) {
    for (int64_t d = 0; d < axes[0].size; ++d) {
      int64_t padded = plane * channel_stride_ + (d + axes[0].input_start()) * strides_[0] +
                       axes[1].input_start() * strides_[1] + axes[2].input_start() * strides_[2];
      for (int64_t h = 0; h < axes[1].size; ++h, plain += length, padded += strides_[1]) {
        visit(plain, padded, length);
      }
    }
  }
}

const float* PaddedImage::pad(const float* image, float* memory) const {
  for_each_row([&](int64_t plain, int64_t padded, int64_t length) {
    std::memcpy(memory + padded, image + plain, length * sizeof(float));
  });
  return memory;
}

void PaddedImage::crop(const float* padded_image, float* image) const {
  for_each_row([&](int64_t plain, int64_t padded, int64_t length) {
    std::memcpy(image + plain, padded_image + padded, length * sizeof(float));
  });
}

int64_t packed_filters_size(const ConvShape& shape) {
  return shape.groups * packed_size(shape.depth(), shape.filters);
}

void pack_filters(const ConvShape& shape, const float* weights, float* packed) {
  for (int64_t group = 0; group < shape.groups; ++group) {
    pack(filter_matrix(shape, weights, group),
         packed + group * packed_size(shape.depth(), shape.filters));
  }
}

void convolve(const RunContext& c, const ConvShape& shape, const PaddedImage& layout,
              const float* x, const float* packed_filters, const float* bias, float* y) {
  const int64_t pixels = shape.pixels();
  const int64_t depth = shape.depth();
  if (pixels == 0 || shape.filters == 0) return;
  const int64_t block = pixel_block(pixels);
  const int64_t pixel_parts = ceil_div(pixels, block);
  const int64_t filter_parts = ceil_div(shape.filters, kMostFilters);
  const int64_t parts = pixel_parts * filter_parts;
  const int64_t tile_stride = round_up(std::min(shape.filters, kMostFilters), 16);
  const ImageCache images(c, shape, layout, x);
  auto* tiles = c.scratch<float>(block * tile_stride * c.thread_count());

  const auto run_task = [&](int64_t task, int worker) {
    const int64_t image = task / parts / shape.groups;
    const int64_t group = task / parts % shape.groups;
    const int64_t filter = task % parts / pixel_parts * kMostFilters;
    const int64_t pixel = task % pixel_parts * block;
    const Matrix out = output_matrix(shape, y, image, group)
                           .block(pixel, std::min(block, pixels - pixel), filter,
                                  std::min(kMostFilters, shape.filters - filter));
    float* target = y + (out.data - y);
    float* tile = tiles + worker * block * tile_stride;
    multiply_in_blocks(
        {.rows = out.rows,
         .columns = out.columns,
         .depth = depth,
         .a = images.get(image, worker) + layout.group_offset(group),
         .row_offsets = layout.pixel_offsets() + pixel,
         .depth_offsets = layout.tap_offsets(),
         .panels = packed_filters + group * packed_size(depth, shape.filters) + filter * depth,
         .packed_depth = depth,
         .c = out.is_transposed ? tile : target,
         .c_stride = out.is_transposed ? tile_stride : out.stride,
         .bias = bias == nullptr ? nullptr : bias + group * shape.filters + filter});
    if (out.is_transposed) {
      product_loops().transpose(tile, tile_stride, out.rows, out.columns, target, out.stride);
    }
  };
  const int64_t grain = ceil_div(kLeastTaskWork, block * tile_stride * std::max<int64_t>(depth, 1));
  c.parallel_for(shape.batch * shape.groups * parts, grain,
                 [&](int64_t begin, int64_t end, int worker) {
                   for (int64_t task = begin; task < end; ++task) run_task(task, worker);
                 });
}

// The batch is cut into a few shares. Each sums its images' gradients, transposed and with the
// bias as one more row, and the shares are added up in order.
void convolve_for_filters(const RunContext& c, const ConvShape& shape, const PaddedImage& layout,
                          const float* x, const float* dy, float* dw, float* db) {
  const int64_t pixels = shape.pixels();
  const int64_t depth = shape.depth();
  const int64_t filters = shape.filters;
  const int64_t group_size = (depth + 1) * filters;
  const int64_t share_size = round_up(shape.groups * group_size, 16);
  // Several for each thread even out the load, unless the shares' own memory would cost more.
  const int64_t per_thread = c.thread_count() > 1 && share_size < (1 << 16) ? 4 : 1;
  const int64_t shares = std::clamp<int64_t>(shape.batch, 1, per_thread * c.thread_count());
  const int64_t block = pixel_block(std::max<int64_t>(pixels, 1));
  const int64_t panels_size = round_up(packed_size(block, filters), 16);
  const ImageCache images(c, shape, layout, x);
  auto* sums = c.scratch<float>(shares * share_size);
  auto* all_panels = c.scratch<float>(panels_size * c.thread_count());

  const auto add_image = [&](int64_t image, int64_t group, float* sum, int worker) {
    float* panels = all_panels + worker * panels_size;
    for (int64_t pixel = 0; pixel < pixels; pixel += block) {
      const Matrix part = output_matrix(shape, dy, image, group)
                              .block(pixel, std::min(block, pixels - pixel), 0, filters);
      if (db != nullptr) add_column_sums(part, sum + depth * filters);
      if (dw == nullptr) continue;
      pack(part, panels);
      multiply_in_blocks({.rows = depth,
                          .columns = filters,
                          .depth = part.rows,
                          .a = images.get(image, worker) + layout.group_offset(group),
                          .row_offsets = layout.tap_offsets(),
                          .depth_offsets = layout.pixel_offsets() + pixel,
                          .panels = panels,
                          .packed_depth = part.rows,
                          .c = sum,
                          .c_stride = filters,
                          .accumulate = true});
    }
  };
  c.parallel_for(shares, 1, [&](int64_t share, int64_t, int worker) {
    std::fill_n(sums + share * share_size, share_size, 0.0F);
    for (int64_t image = shape.batch * share / shares; image < shape.batch * (share + 1) / shares;
         ++image) {
      for (int64_t group = 0; group < shape.groups; ++group) {
        add_image(image, group, sums + share * share_size + group * group_size, worker);
      }
    }
  });

  float* total = shares == 1 ? sums : c.scratch<float>(share_size);
  reduce(c, Reduction::sum, sums, {shares, share_size}, total, {1, share_size});
  for (int64_t group = 0; group < shape.groups; ++group) {
    const float* sum = total + group * group_size;
    if (dw != nullptr) {
      product_loops().transpose(sum, filters, depth, filters, dw + group * filters * depth, depth);
    }
    if (db != nullptr) std::copy_n(sum + depth * filters, filters, db + group * filters);
  }
}

void BackwardConvolution::lay_out(const ConvShape& shape) {
  shape_ = mirrored_ = shape;
  std::swap(mirrored_.channels, mirrored_.filters);
  is_mirrored_ = true;
  for (WindowAxis& axis : mirrored_.window.axes) {
    std::swap(axis.size, axis.steps);
    axis.head = axis.span() - 1 - axis.head;
    axis.tail = axis.span() - 1 - axis.tail;
    is_mirrored_ = is_mirrored_ && axis.stride == 1 && axis.head >= 0 && axis.tail >= 0;
  }
  layout_.lay_out(is_mirrored_ ? mirrored_ : shape_);
}

void BackwardConvolution::run(const RunContext& c, const float* dy, const float* weights,
                              float* dx) const {
  is_mirrored_ ? run_mirrored(c, dy, weights, dx) : run_scattering(c, dy, weights, dx);
}

void BackwardConvolution::run_mirrored(const RunContext& c, const float* dy, const float* weights,
                                       float* dx) const {
  const int64_t taps = shape_.taps();
  const int64_t channels = shape_.channels;
  const int64_t filters = shape_.filters;
  const bool is_nhwc = shape_.order == Order::nhwc;
  auto* turned = c.scratch<float>(shape_.groups * filters * shape_.depth());
  for_each_row(c, shape_.groups * channels, filters * taps, [&](int64_t row) {
    const float* group = weights + row / channels * filters * channels * taps;
    const int64_t channel = row % channels;
    float* target = turned + row * filters * taps;
    for (int64_t filter = 0; filter < filters; ++filter) {
      for (int64_t tap = 0, opposite = taps - 1; tap < taps; ++tap, --opposite) {
        target[is_nhwc ? opposite * filters + filter : filter * taps + opposite] =
            group[filter * channels * taps +
                  (is_nhwc ? tap * channels + channel : channel * taps + tap)];
      }
    }
  });
  auto* packed = c.scratch<float>(packed_filters_size(mirrored_));
  pack_filters(mirrored_, turned, packed);
  convolve(c, mirrored_, layout_, dy, packed, nullptr, dx);
}

// Computes each output pixel's share of every input that it read, and adds those where they belong.
void BackwardConvolution::run_scattering(const RunContext& c, const float* dy, const float* weights,
                                         float* dx) const {
  const int64_t pixels = shape_.pixels();
  const int64_t depth = shape_.depth();
  const int64_t filters = shape_.filters;
  const int64_t group_panels = packed_size(filters, depth);
  auto* packed = c.scratch<float>(shape_.groups * group_panels);
  for (int64_t group = 0; group < shape_.groups; ++group) {
    pack(filter_matrix(shape_, weights, group).transposed(), packed + group * group_panels);
  }
  const int64_t worker_size = round_up(layout_.size() + kPixelMultiple * (depth + filters), 16);
  auto* scratch = c.scratch<float>(dim_product(worker_size, c.thread_count()));

  c.parallel_for(shape_.batch, 1, [&](int64_t image, int64_t, int worker) {
    float* own = scratch + worker * worker_size;
    float* result = dx + image * shape_.input_size();
    float* sums = layout_.size() > 0 ? own : result;
    float* shares = own + layout_.size();
    float* turned = shares + kPixelMultiple * depth;
    std::fill_n(sums, layout_.size() > 0 ? layout_.size() : shape_.input_size(), 0.0F);
    for (int64_t group = 0; group < shape_.groups; ++group) {
      for (int64_t pixel = 0; pixel < pixels; pixel += kPixelMultiple) {
        Matrix part = output_matrix(shape_, dy, image, group)
                          .block(pixel, std::min(kPixelMultiple, pixels - pixel), 0, filters);
        if (part.is_transposed) {
          product_loops().transpose(part.data, part.stride, filters, part.rows, turned, filters);
          part = Matrix::row_major(turned, part.rows, filters);
        }
        multiply_in_blocks({.rows = part.rows,
                            .columns = depth,
                            .depth = filters,
                            .a = part.data,
                            .a_stride = part.stride,
                            .panels = packed + group * group_panels,
                            .packed_depth = filters,
                            .c = shares,
                            .c_stride = depth});
        for (int64_t row = 0; row < part.rows; ++row) {
          float* window = sums + layout_.group_offset(group) + layout_.pixel_offsets()[pixel + row];
          for (int64_t k = 0; k < depth; ++k) {
            window[layout_.tap_offsets()[k]] += shares[row * depth + k];
          }
        }
      }
    }
    if (layout_.size() > 0) layout_.crop(sums, result);
  });
}

}  // namespace opdock::cpu
