// Packed weights that are used once in a run, and so come from memory rather than from a cache.
#pragma once

#include "compute/gemm.hpp"

namespace opdock::cpu {

// Calls place(row, column, offset) for each element of a matrix that is packed as Product wants it.
template <class Place>
void for_each_packed(int64_t rows, int64_t columns, const Place& place) {
  const ProductLoops& loops = product_loops();
  for (int64_t first = 0; first < columns; first += loops.panel_width) {
    const int64_t count = std::min(loops.panel_width, columns - first);
    const int64_t width = round_up(count, loops.lanes);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < count; ++i) place(row, first + i, first * rows + row * width + i);
    }
  }
}

// How many columns of this depth stay in the level 2 cache together; whole panels.
int64_t cached_columns(int64_t depth);

// From float32 to another format, which takes packed_size(ceil_div(rows, 2), columns). The target
// may be the source.
void narrow_panels(PanelFormat format, const float* panels, int64_t rows, int64_t columns,
                   float* target);

// Runs a product in blocks that follow each other in the packed weights, and fetches each block
// while it multiplies by the one before. `end` bounds what is fetched. With `room`, of
// kMostBlockFloats, a block of 16-bit weights is widened there once, instead of for each tile.
void multiply_streaming(const Product& whole, const float* end, float* room = nullptr);
inline constexpr int64_t kMostBlockFloats = 65536;

}  // namespace opdock::cpu
