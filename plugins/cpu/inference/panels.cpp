#include "inference/panels.hpp"

#include "simd/narrowing.hpp"

namespace opdock::cpu {
namespace {

constexpr int64_t kMostDepth = 1024;

Product widened(Product p, float* room) {
  const ProductLoops& loops = product_loops();
  for (int64_t first = 0; first < p.columns; first += loops.panel_width) {
    const int64_t width = round_up(std::min(loops.panel_width, p.columns - first), loops.lanes);
    narrowing_loops().widen_panel(p.format,
                                  p.panels + first * p.packed_depth + p.first_packed_row * width,
                                  p.depth, width, room + first * 2 * p.depth);
  }
  p.panels = room;
  p.packed_depth = p.depth *= 2;
  p.first_packed_row = 0;
  p.format = PanelFormat::float32;
  return p;
}

}  // namespace

int64_t cached_columns(int64_t depth) {
  const int64_t panel = product_loops().panel_width;
  // Two such blocks and the left factor share the level 2 cache, which is larger where vectors are.
  const int64_t floats = product_loops().lanes > 8 ? kMostBlockFloats : kMostBlockFloats / 2;
  return depth > kMostDepth ? panel
                            : std::max(floats / std::max<int64_t>(depth, 1) / panel * panel, panel);
}

void narrow_panels(PanelFormat format, const float* panels, int64_t rows, int64_t columns,
                   float* target) {
  const ProductLoops& loops = product_loops();
  for (int64_t first = 0; first < columns; first += loops.panel_width) {
    const int64_t width = round_up(std::min(loops.panel_width, columns - first), loops.lanes);
    narrowing_loops().narrow_panel(format, panels + first * rows, rows, width,
                                   target + first * ceil_div(rows, 2));
  }
}

void multiply_streaming(const Product& whole, const float* end, float* room) {
  const ProductLoops& loops = product_loops();
  const int64_t left = left_words(whole.format);
  const int64_t deepest = kMostDepth / left;
  const int64_t depth_block =
      whole.depth <= deepest ? deepest : ceil_div(whole.depth, ceil_div(whole.depth, deepest));
  // A single row uses nothing twice.
  const bool is_single = whole.rows == 1 && whole.depth_offsets == nullptr;
  const int64_t column_block = is_single ? whole.columns : cached_columns(whole.depth * left);
  for (int64_t column = 0; column < whole.columns; column += column_block) {
    for (int64_t k = 0; k < whole.depth || k == 0; k += depth_block) {
      Product p = whole;
      p.columns = std::min(column_block, whole.columns - column);
      p.depth = std::min(depth_block, whole.depth - k);
      p.depth_offsets != nullptr ? void(p.depth_offsets += k) : void(p.a += k * left);
      p.packed_depth = whole.depth;
      p.panels += column * whole.depth;
      p.first_packed_row = k;
      p.c += column;
      p.accumulate = k > 0;
      if (p.bias != nullptr) p.bias += column;
      if (p.addend != nullptr) p.addend += column;
      if (p.factors != nullptr) p.factors += column;
      p.activation = k + p.depth < whole.depth ? Activation() : whole.activation.from(column);
      const int64_t width = round_up(p.columns, loops.lanes);
      p.upcoming = p.panels + (k + p.depth) * width;
      p.upcoming_size = is_single ? 0 : std::min(p.depth * width, end - p.upcoming);
      loops.multiply(room != nullptr ? widened(p, room) : p);
    }
  }
}

}  // namespace opdock::cpu
