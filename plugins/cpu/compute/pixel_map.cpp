#include "compute/pixel_map.hpp"

#include "compute/copies.hpp"
#include "compute/parallel.hpp"
#include "simd/interleave.hpp"

namespace opdock::cpu {
namespace {

// Images of either order as [count, height, width, depth].
struct Planes {
  int64_t count;
  int64_t height;
  int64_t width;
  int64_t depth;

  static Planes of(const Tensor& images, Order order) {
    const Shape shape = images.shape();
    if (order == Order::nhwc) return {shape[0], shape[1], shape[2], shape[3]};
    return {shape.count(0, 2), shape[2], shape[3], 1};
  }
  int64_t row_size() const { return width * depth; }
};

[[gnu::always_inline]] inline void copy_columns(const PixelMap& pixels, const float* source,
                                                int64_t depth, int64_t begin, int64_t end,
                                                float* target) {
  const int64_t* columns = pixels.columns;
  const float filler = pixels.filler;
  if (depth == 1) {
    for (int64_t i = begin; i < end; ++i) target[i] = columns[i] < 0 ? filler : source[columns[i]];
    return;
  }
  for (int64_t i = begin; i < end; ++i) {
    if (columns[i] < 0) {
      std::fill_n(target + i * depth, depth, filler);
    } else {
      std::copy_n(source + columns[i] * depth, depth, target + i * depth);
    }
  }
}

template <class Copy>
void copy_row(const PixelMap& pixels, const float* source, const Planes& to, float* target,
              const Copy& copy_intact) {
  if (pixels.doubles_columns && to.depth == 1) {
    return transpose_matrix(source, 0, 2, to.width / 2, target, 2);
  }
  copy_columns(pixels, source, to.depth, 0, pixels.intact_begin, target);
  if (pixels.intact_end > pixels.intact_begin) {
    copy_intact(reinterpret_cast<const std::byte*>(source),
                reinterpret_cast<std::byte*>(target + pixels.intact_begin * to.depth));
  }
  copy_columns(pixels, source, to.depth, pixels.intact_end, to.width, target);
}

// Adds one row of the copy to the row of sums that it came from.
void add_row(const PixelMap& pixels, const float* source, const Planes& from, float* sums) {
  const int64_t depth = from.depth;
  if (pixels.doubles_columns && depth == 1) {
    for (int64_t i = 0; i < from.width / 2; ++i) sums[i] += source[2 * i] + source[2 * i + 1];
    return;
  }
  const auto add_columns = [&](int64_t begin, int64_t end) {
    for (int64_t column = begin; column < end; ++column) {
      if (pixels.columns[column] < 0) continue;
      float* pixel = sums + pixels.columns[column] * depth;
      for (int64_t k = 0; k < depth; ++k) pixel[k] += source[column * depth + k];
    }
  };
  add_columns(0, pixels.intact_begin);
  map(arithmetic_loops().add.both, {}, {sums, source + pixels.intact_begin * depth}, {sums},
      (pixels.intact_end - pixels.intact_begin) * depth);
  add_columns(pixels.intact_end, from.width);
}

}  // namespace

void copy_pixels(const RunContext& c, const PixelMap& pixels, const Tensor& original,
                 const MutableTensor& copy) {
  const Planes from = Planes::of(original, pixels.order);
  const Planes to = Planes::of(copy, pixels.order);
  const int64_t size = to.row_size();
  const float* x = original.data<float>();
  float* y = copy.data<float>();
  const auto copy_range = [&](int64_t begin, int64_t end, const auto& copy_intact) {
    int64_t plane = begin / to.height;
    int64_t row = begin % to.height;
    for (int64_t at = begin; at < end; ++at) {
      float* target = y + at * size;
      if (pixels.rows[row] < 0) {
        std::fill_n(target, size, pixels.filler);
      } else if (at > begin && row > 0 && pixels.rows[row] == pixels.rows[row - 1]) {
        std::copy_n(target - size, size, target);
      } else {
        copy_row(pixels, x + (plane * from.height + pixels.rows[row]) * from.row_size(), to, target,
                 copy_intact);
      }
      if (++row == to.height) row = 0, ++plane;
    }
  };
  const int64_t intact = (pixels.intact_end - pixels.intact_begin) * to.depth;
  c.parallel_for(to.count * to.height, rows_per_piece(size), [&](int64_t begin, int64_t end) {
    with_copy_of(intact * int64_t{sizeof(float)},
                 [&](const auto short_copy) { copy_range(begin, end, short_copy); });
  });
}

void sum_copies(const RunContext& c, const PixelMap& pixels, const Tensor& copy,
                const MutableTensor& original) {
  const Planes from = Planes::of(copy, pixels.order);
  const Planes to = Planes::of(original, pixels.order);
  zero(c, original);
  for_each_row(c, to.count, from.height * from.row_size(), [&](int64_t plane) {
    for (int64_t row = 0; row < from.height; ++row) {
      if (pixels.rows[row] < 0) continue;
      const float* source = copy.data<float>() + (plane * from.height + row) * from.row_size();
      float* sums = original.data<float>() + (plane * to.height + pixels.rows[row]) * to.row_size();
      add_row(pixels, source, from, sums);
    }
  });
}

}  // namespace opdock::cpu
