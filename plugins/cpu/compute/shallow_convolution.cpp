#include "compute/shallow_convolution.hpp"

#include <algorithm>

#include "compute/gemm.hpp"
#include "compute/parallel.hpp"
#include "compute/reduction.hpp"
#include "simd/strided_runs.hpp"
#include "simd/thin_product.hpp"

namespace opdock::cpu {
namespace {

constexpr int64_t kMostShallowChannels = 4;
constexpr int64_t kMostShallowTaps = 64;
constexpr int64_t kLeastShallowWidth = 24;
// Of an unfolded block. Its rows are whole tiles of the product on every target.
constexpr int64_t kUnfoldedFloats = 36864;
constexpr int64_t kUnfoldedMultiple = 48;

// A part is one group of one image.
class UnfoldedBlocks {
 public:
  UnfoldedBlocks(const RunContext& c, const ConvShape& shape)
      : parts(shape.batch * shape.groups),
        pixels(shape.pixels()),
        depth(shape.depth()),
        width(round_up(std::clamp<int64_t>(kUnfoldedFloats / depth, 192, 1024), kUnfoldedMultiple)),
        blocks(ceil_div(pixels, width)),
        down(shape.window.axes[1]),
        across(shape.window.axes[2]),
        channels_(shape.channels),
        memory_(c.scratch<float>(depth * width * c.thread_count())) {}

  float* memory_of(int worker) const { return memory_ + worker * depth * width; }
  int64_t part_size() const { return channels_ * down.size * across.size; }

  // Returns the block of `count` pixels from `first` on.
  Matrix unfold(const float* part, int64_t first, int64_t count, int worker) const {
    float* block = memory_of(worker);
    for_each_run(first, count, 0, down.size,
                 [&](int64_t start, int64_t end, int64_t begin, int64_t length, int64_t source) {
                   for (int64_t at = start; at < begin; ++at) block[at] = 0;
                   if (length > 0) loops_.take(part + source, across.stride, block + begin, length);
                   for (int64_t at = begin + length; at < end; ++at) block[at] = 0;
                 });
    return {block, depth, count, width};
  }

  // The reverse, which adds to the part's rows from `top` up to `bottom`, and to no others.
  void fold(const float* block, int64_t first, int64_t count, float* part, int64_t top,
            int64_t bottom) const {
    for_each_run(first, count, top, bottom,
                 [&](int64_t, int64_t, int64_t begin, int64_t length, int64_t target) {
                   if (length > 0)
                     loops_.spread(block + begin, part + target, across.stride, length);
                 });
  }

  const int64_t parts;
  const int64_t pixels;
  const int64_t depth;
  const int64_t width;
  const int64_t blocks;
  const WindowAxis down;
  const WindowAxis across;

 private:
  // Calls visit(start, end, begin, length, position) for each tap and each piece of an output row.
  // The piece is [start, end) in the block. `length` of it, from `begin` on, lies in the part, from
  // `position` on.
  template <class Visit>
  void for_each_run(int64_t first, int64_t count, int64_t top, int64_t bottom,
                    const Visit& visit) const {
    for (int64_t j = 0; j < across.kernel; ++j) {
      const int64_t shift = j * across.dilation - across.head;
      const int64_t first_inside = ceil_div(-shift, across.stride);
      const int64_t end_inside = ceil_div(across.size - shift, across.stride);
      for (int64_t done = 0, row = first / across.steps, left = first % across.steps; done < count;
           ++row, left = 0) {
        const int64_t right = std::min(across.steps, left + count - done);
        const int64_t begin = std::clamp(first_inside, left, right);
        const int64_t length = std::clamp(end_inside, begin, right) - begin;
        for (int64_t channel = 0; channel < channels_; ++channel) {
          for (int64_t i = 0; i < down.kernel; ++i) {
            const int64_t y = row * down.stride + i * down.dilation - down.head;
            const int64_t start = ((channel * down.kernel + i) * across.kernel + j) * width + done;
            visit(start, start + right - left, start + begin - left,
                  y >= top && y < bottom ? length : 0,
                  (channel * down.size + y) * across.size + begin * across.stride + shift);
          }
        }
        done += right - left;
      }
    }
  }

  int64_t channels_;
  float* memory_;
  const StridedRunLoops& loops_ = strided_run_loops();
};

Matrix filters_of_part(const ConvShape& shape, const float* w, int64_t part) {
  return Matrix::row_major(w + part % shape.groups * shape.filters * shape.depth(), shape.filters,
                           shape.depth());
}

// Into how many shares each of `count` things is cut, so that all threads have work.
int64_t shares_of_each(const RunContext& c, int64_t count, int64_t most) {
  return c.thread_count() == 1 ? 1 : std::min(ceil_div(2 * c.thread_count(), count), most);
}

// Each share of a group's blocks has sums of its own, and they are added up in order.
void find_filter_gradients(const RunContext& c, const ConvShape& shape, const UnfoldedBlocks& u,
                           const float* x, const float* dy, float* dw) {
  const int64_t blocks = shape.batch * u.blocks;
  const int64_t shares = shares_of_each(c, shape.groups, blocks);
  const int64_t size = shape.filters * u.depth;
  auto* sums = c.scratch<float>(shares * shape.groups * size);
  c.parallel_for(shares * shape.groups, 1, [&](int64_t task, int64_t, int worker) {
    const int64_t share = task / shape.groups;
    std::fill_n(sums + task * size, size, 0.0F);
    for (int64_t i = blocks * share / shares; i < blocks * (share + 1) / shares; ++i) {
      const int64_t part = i / u.blocks * shape.groups + task % shape.groups;
      const int64_t first = i % u.blocks * u.width;
      const Matrix block =
          u.unfold(x + part * u.part_size(), first, std::min(u.width, u.pixels - first), worker);
      thin_product_loops().by_columns({.rows = u.depth,
                                       .columns = shape.filters,
                                       .depth = block.columns,
                                       .a = block.data,
                                       .a_row_stride = block.stride,
                                       .a_depth_stride = 1,
                                       .b = dy + part * shape.filters * u.pixels + first,
                                       .b_stride = u.pixels,
                                       .c = sums + task * size,
                                       .c_row_stride = 1,
                                       .c_column_stride = u.depth});
    }
  });
  reduce(c, Reduction::sum, sums, {shares, shape.groups * size}, dw, {1, shape.groups * size});
}

// A task has a band of the input's rows to itself, and takes all the output rows that read it.
void find_input_gradients(const RunContext& c, const ConvShape& shape, const UnfoldedBlocks& u,
                          const float* w, const float* dy, float* dx) {
  const WindowAxis& down = u.down;
  const int64_t bands = shares_of_each(c, u.parts, ceil_div(down.size, 4 * down.span()));
  c.parallel_for(u.parts * bands, 1, [&](int64_t task, int64_t, int worker) {
    const int64_t part = task / bands;
    const int64_t top = down.size * (task % bands) / bands;
    const int64_t bottom = down.size * (task % bands + 1) / bands;
    float* result = dx + part * u.part_size();
    for (int64_t channel = 0; channel < shape.channels; ++channel) {
      std::fill_n(result + (channel * down.size + top) * u.across.size,
                  (bottom - top) * u.across.size, 0.0F);
    }
    const auto first_pixel_from = [&](int64_t row) {
      return std::clamp<int64_t>(ceil_div(row + down.head, down.stride), 0, down.steps) *
             u.across.steps;
    };
    const Matrix slopes =
        Matrix::row_major(dy + part * shape.filters * u.pixels, shape.filters, u.pixels);
    const int64_t end = first_pixel_from(bottom);
    for (int64_t first = first_pixel_from(top - down.span() + 1); first < end; first += u.width) {
      const int64_t count = std::min(u.width, end - first);
      // A few filters at a time, as memory serves only so many streams.
      constexpr int64_t kStreams = 16;
      for (int64_t filter = 0; filter < shape.filters; filter += kStreams) {
        const int64_t filters = std::min(kStreams, shape.filters - filter);
        unpacked_product_loops().of_floats(unpacked_product(
            filters_of_part(shape, w, part).block(filter, filters, 0, u.depth).transposed(),
            slopes.block(filter, filters, first, count), u.memory_of(worker), u.width, filter > 0));
      }
      u.fold(u.memory_of(worker), first, count, result, top, bottom);
    }
  });
}

}  // namespace

bool is_shallow(const ConvShape& shape) {
  return shape.order == Order::nchw && shape.window.rank <= 2 && shape.channels > 0 &&
         shape.channels <= kMostShallowChannels && shape.filters > 0 &&
         shape.taps() <= kMostShallowTaps && shape.window.axes[2].steps >= kLeastShallowWidth &&
         shape.window.axes[2].stride <= 2 && shape.input_size() > 0;
}

void convolve_shallow(const RunContext& c, const ConvShape& shape, const float* x, const float* w,
                      const float* bias, float* y) {
  const UnfoldedBlocks u(c, shape);
  const int64_t grain = rows_per_piece(std::min(u.width, u.pixels) * shape.filters * u.depth / 16);
  c.parallel_for(u.parts * u.blocks, grain, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t part = task / u.blocks;
      const int64_t first = task % u.blocks * u.width;
      UnpackedProduct<float> product = unpacked_product(
          filters_of_part(shape, w, part),
          u.unfold(x + part * u.part_size(), first, std::min(u.width, u.pixels - first), worker),
          y + part * shape.filters * u.pixels + first, u.pixels);
      if (bias != nullptr) product.bias = bias + part % shape.groups * shape.filters;
      unpacked_product_loops().of_floats(product);
    }
  });
}

void differentiate_shallow(const RunContext& c, const ConvShape& shape, const float* x,
                           const float* w, const float* dy, float* dx, float* dw, float* db) {
  const UnfoldedBlocks u(c, shape);
  if (dw != nullptr) find_filter_gradients(c, shape, u, x, dy, dw);
  if (dx != nullptr) find_input_gradients(c, shape, u, w, dy, dx);
  if (db != nullptr) {
    const int64_t filters = shape.groups * shape.filters;
    reduce(c, Reduction::sum, dy, {shape.batch, filters, u.pixels}, db, {1, filters, 1});
  }
}

}  // namespace opdock::cpu
