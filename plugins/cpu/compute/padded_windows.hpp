// Where windows start in channels-last images that hold their padding.
#pragma once

#include "opdock/standard/window.hpp"

namespace opdock::cpu {

// For `count` output pixels from `first` on, counted over the batch. A pixel is `size` long.
inline void find_windows(const WindowAxis& down, const WindowAxis& across, int64_t size,
                         int64_t first, int64_t count, int64_t* offsets) {
  for (int64_t line = first / across.steps, x = first % across.steps; count > 0; ++line, x = 0) {
    const int64_t y = line / down.steps * down.padded_size() + down.window_start() +
                      line % down.steps * down.stride;
    const int64_t start = y * across.padded_size() + across.window_start();
    for (; x < across.steps && count > 0; ++x, --count)
      *offsets++ = (start + x * across.stride) * size;
  }
}

}  // namespace opdock::cpu
