// The one copy behind the operators that rearrange elements. It knows sizes, and no dtypes.
#pragma once

#include "opdock/cuda/memory.hpp"
#include "opdock/standard/window.hpp"
#include "shape/loops.hpp"

namespace opdock::cuda {

// The loops' strides count elements: the source's first, then the target's.
void strided_copy(const RunContext& c, const Loops<2>& loops, int64_t element_size,
                  const void* source, void* target);

// Copies images from the order `from` to the other one.
inline void switch_order(const RunContext& c, DType dtype, const ImageShape& images, Order from,
                         const void* source, void* target) {
  const int64_t pixels = images.extent.count();
  const int64_t rows = from == Order::nchw ? images.channels : pixels;
  const int64_t columns = from == Order::nchw ? pixels : images.channels;
  Loops<2> loops;
  loops.add(images.batch, {rows * columns, rows * columns});
  loops.add(columns, {1, rows});
  loops.add(rows, {columns, 1});
  strided_copy(c, loops, size_of(dtype), source, target);
}

}  // namespace opdock::cuda
