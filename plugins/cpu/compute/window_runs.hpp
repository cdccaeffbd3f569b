// Cuts the output of a two-dimensional window over channels-last images into WindowRuns.
#pragma once

#include "compute/parallel.hpp"
#include "opdock/standard/window.hpp"
#include "simd/channelwise.hpp"

namespace opdock::cpu {

// The taps of one window that lie in the image.
struct Taps {
  int64_t first = 0;
  int64_t count = 0;
  int64_t position = 0;  // of the first, in the image

  Taps(const WindowAxis& axis, int64_t step) {
    const int64_t start = step * axis.stride - axis.head;
    first = start < 0 ? ceil_div(-start, axis.dilation) : 0;
    count = std::min(axis.kernel, ceil_div(axis.size - start, axis.dilation)) - first;
    if (count > 0) {
      position = start + first * axis.dilation;
    } else {
      first = count = 0;
    }
  }
};

// Calls visit(run, vertical taps, horizontal taps), on several threads, and then finish(row,
// worker) for each row of the output.
template <class Visit, class Finish = void (*)(int64_t, int)>
void for_each_window_run(
    const RunContext& c, const Window& window, int64_t batch, int64_t channels, const float* x,
    float* y, const Visit& visit, const Finish& finish = [](int64_t, int) {}) {
  const WindowAxis& down = window.axes[1];
  const WindowAxis& across = window.axes[2];
  // Windows before this one end inside the image.
  const int64_t room = across.size + across.head - across.span();
  const int64_t inside_end = room < 0 ? 0 : std::min(across.steps, room / across.stride + 1);
  const int64_t work =
      across.steps * channels * std::max<int64_t>(window.product(&WindowAxis::kernel) / 4, 1);
  const auto visit_row = [&](int64_t row) {
    const Taps rows(down, row % down.steps);
    const float* line = x + (row / down.steps * down.size + rows.position) * across.size * channels;
    for (int64_t step = 0, pixels = 0; step < across.steps; step += pixels) {
      const Taps columns(across, step);
      pixels = columns.count == across.kernel ? inside_end - step : 1;
      visit(
          WindowRun{line + columns.position * channels, y + (row * across.steps + step) * channels,
                    pixels, channels, across.stride * channels, rows.count, columns.count,
                    down.dilation * across.size * channels, across.dilation * channels},
          rows, columns);
    }
  };
  c.parallel_for(batch * down.steps, rows_per_piece(work),
                 [&](int64_t begin, int64_t end, int worker) {
                   for (int64_t row = begin; row < end; ++row) visit_row(row), finish(row, worker);
                 });
}

}  // namespace opdock::cpu
