// Between float32 and the formats of 16 bits that Product reads.
#pragma once

#include "simd/product.hpp"

namespace opdock::cpu {

struct NarrowingLoops {
  // Whether bfloat16 or float16 holds them all exactly.
  bool (*fit)(PanelFormat format, const float* weights, int64_t count);
  // For a panel that is `width` wide. An odd last row is paired with zeros. The target may start at
  // or before the source.
  void (*narrow_panel)(PanelFormat format, const float* source, int64_t rows, int64_t width,
                       float* target);
  // Rounds a row of A to pairs, of which the last may end with a zero. The target may be the
  // source.
  void (*round_row)(const float* source, int64_t count, float* target);
  // The reverse of narrow_panel, for so many pairs of rows.
  void (*widen_panel)(PanelFormat format, const float* source, int64_t pairs, int64_t width,
                      float* target);
  // Whether the processor converts weights in other units than those that multiply them.
  bool widens_freely;
};

const NarrowingLoops& narrowing_loops();

}  // namespace opdock::cpu
