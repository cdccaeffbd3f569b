// The left factor of an integer product.
#pragma once

#include "compute/padded_windows.hpp"
#include "compute/parallel.hpp"
#include "fused/names.hpp"
#include "opdock/standard/convolution.hpp"
#include "simd/integer_product.hpp"

namespace opdock::cpu {

// Of a list of bytes with one for each position, or one for all.
inline int32_t byte_at(const Tensor& tensor, int64_t position) {
  const auto byte = static_cast<uint8_t>(tensor.bytes()[tensor.count() == 1 ? 0 : position]);
  return tensor.dtype() == DType::int8 ? static_cast<int8_t>(byte) : byte;
}

// The image as the tile reads it, with a border of zero points.
class LeftImage {
 public:
  LeftImage(const RunContext& c, const ConvShape& shape)
      : down_(shape.window.axes[1]),
        across_(shape.window.axes[2]),
        pixel_(round_up(shape.groups * shape.channels, 4)),
        line_(dim_product(across_.padded_size(), pixel_)) {
    const Tensor x = c.input(kLeft);
    const int64_t channels = shape.groups * shape.channels;
    const bool is_signed = x.dtype() == DType::int8;
    const bool is_moved = is_signed != integer_product_loops().is_left_signed;
    zero_point = (c.has_input(kLeftZero) ? byte_at(c.input(kLeftZero), 0) : 0) +
                 (is_moved ? (is_signed ? 128 : -128) : 0);
    const int64_t lines = shape.batch * down_.padded_size();
    const bool is_bare = channels % 4 == 0 && down_.padded_size() == down_.size &&
                         across_.padded_size() == across_.size;
    data = x.bytes();
    if (is_bare && !is_moved) return;
    auto* copy = c.scratch<std::byte>(dim_product(lines, line_));
    data = copy;
    const auto convert = [&, flip = integer_product_loops().flip_signs](
                             int64_t from, std::byte* target, int64_t count) {
      is_moved ? flip(x.bytes() + from, target, count)
               : void(std::copy_n(x.bytes() + from, count, target));
    };
    if (is_bare) {
      c.parallel_for(x.count(), 4 * kGrain, [&](int64_t begin, int64_t end) {
        convert(begin, copy + begin, end - begin);
      });
      return;
    }
    for_each_row(c, lines, line_ / 4, [&](int64_t line) {
      const int64_t inside = line % down_.padded_size() - down_.input_start();
      std::byte* target = copy + line * line_;
      if (inside < 0 || inside >= down_.size) return blank(target, line_);
      const int64_t from =
          (line / down_.padded_size() * down_.size + inside) * across_.size * channels;
      std::byte* start = target + across_.input_start() * pixel_;
      if (channels % 4 == 0) {
        blank(target, start - target);
        convert(from, start, across_.size * channels);
        return blank(start + across_.size * pixel_, across_.tail * pixel_);
      }
      blank(target, line_);
      for (int64_t i = 0; i < across_.size; ++i)
        convert(from + i * channels, start + i * pixel_, channels);
    });
  }

  // The taps of a window's row are one segment, unless they are dilated.
  int64_t taps_per_segment() const { return across_.dilation == 1 ? across_.kernel : 1; }
  int64_t tap_offset(int64_t tap) const {
    return tap / across_.kernel * down_.dilation * line_ +
           tap % across_.kernel * across_.dilation * pixel_;
  }
  void find_rows(int64_t first, int64_t count, int64_t* offsets) const {
    find_windows(down_, across_, pixel_, first, count, offsets);
  }

  const std::byte* data;
  int32_t zero_point;

 private:
  void blank(std::byte* target, int64_t bytes) const {
    std::fill_n(target, bytes, static_cast<std::byte>(zero_point));
  }

  const WindowAxis& down_;
  const WindowAxis& across_;
  int64_t pixel_;  // in bytes, as is this
  int64_t line_;
};

}  // namespace opdock::cpu
