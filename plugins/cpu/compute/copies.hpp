// Copies of runs that may be as short as one element.
#pragma once

#include <cstring>

#include "opdock/kernel.hpp"
#include "simd/arithmetic.hpp"

namespace opdock::cpu {

// Copies from Size to 2 Size - 1 bytes as two pieces that overlap, with no call and no loop.
template <int64_t Size, bool IsExact>
struct ShortCopy {
  int64_t size;

  void operator()(const std::byte* source, std::byte* target) const {
    std::memcpy(target, source, Size);
    if (!IsExact) std::memcpy(target + size - Size, source + size - Size, Size);
  }
};

// Calls visit(copy) once, where copy(source, target) is the quickest way to copy `size` bytes.
template <int64_t Size = 1, class Visit>
void with_copy_of(int64_t size, const Visit& visit) {
  if constexpr (Size > 64) {
    visit([size, copy = arithmetic_loops().copy](const std::byte* source, std::byte* target) {
      copy(source, target, size);
    });
  } else if (size >= 2 * Size) {
    with_copy_of<2 * Size>(size, visit);
  } else if constexpr (Size > 8) {
    visit(ShortCopy<Size, false>{size});
  } else {
    size == Size ? visit(ShortCopy<Size, true>{size}) : visit(ShortCopy<Size, false>{size});
  }
}

// Where the elements of an array are. The strides are in elements, and may be 0 in a source.
template <class Byte>
struct Strided {
  Byte* data;
  Shape strides;
};

// Those of a dense tensor.
Shape strides_of(const Shape& shape);

// On all threads. The target's strides fall from axis to axis.
void copy_strided(const RunContext& c, const Shape& sizes, int64_t element_size,
                  const Strided<const std::byte>& source, const Strided<std::byte>& target);

// From [outer, rows, columns, inner], which are the sizes, to [outer, columns, rows, inner].
void swap_middle_axes(const RunContext& c, const float* source, const Shape& sizes, float* target);

// Copies `rows` runs of `size` bytes; these strides are in bytes.
inline void copy_rows(const RunContext& c, const std::byte* source, int64_t source_stride,
                      std::byte* target, int64_t target_stride, int64_t rows, int64_t size) {
  copy_strided(c, {rows, size}, 1, {source, {source_stride, 1}}, {target, {target_stride, 1}});
}

}  // namespace opdock::cpu
