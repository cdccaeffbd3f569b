#include "compute/plane_windows.hpp"

namespace opdock::cpu {
namespace {

PlaneLayout::Axis phases_of(const WindowAxis& axis) {
  return {axis.size, axis.stride, axis.head, axis.steps + (axis.span() - 1) / axis.stride};
}

}  // namespace

bool PlaneWindows::suits(const Window& window) {
  constexpr int64_t kLargestStride = 4;
  return window.rank <= 2 && std::ranges::all_of(window.axes, [](const WindowAxis& axis) {
           return axis.size > 0 && axis.stride <= kLargestStride && axis.head >= 0 &&
                  axis.head < axis.span() && axis.span() <= 2 * axis.size + 8 &&
                  axis.tail <= axis.span() + axis.stride;
         });
}

PlaneWindows::PlaneWindows(const RunContext& c, const Window& window, int64_t planes, int buffers)
    : c_(c),
      input_{phases_of(window.axes[1]), phases_of(window.axes[2])},
      output_{{window.axes[1].steps, 1, 0, input_.down.length},
              {window.axes[2].steps, 1, 0, input_.across.length}},
      tap_count_(window.product(&WindowAxis::kernel)),
      planes_(planes),
      grain_(rows_per_piece(input_size() + output_size() * tap_count_ / 8)),
      buffers_(buffers),
      margin_(round_up(input_.phase_size() - output_extent() + input_.across.length, 16)),
      buffer_size_(round_up(margin_ + window.product(&WindowAxis::stride) * input_.phase_size() +
                                input_.across.length + kPlaneSlack,
                            16)),
      offsets_(c.scratch<int64_t>(tap_count_)),
      backward_offsets_(c.scratch<int64_t>(tap_count_)),
      backward_order_(c.scratch<int64_t>(tap_count_)),
      phase_starts_(c.scratch<int64_t>(window.product(&WindowAxis::stride) + 1)),
      memory_(c.scratch<float>(dim_product(buffer_size_, buffers_ * c.thread_count()))),
      is_cleared_(c.scratch<bool>(c.thread_count())) {
  std::fill_n(is_cleared_, c.thread_count(), false);
  const WindowAxis& down = window.axes[1];
  const WindowAxis& across = window.axes[2];
  int64_t listed = 0;
  for (int64_t phase = 0; phase < down.stride * across.stride; ++phase) {
    phase_starts_[phase] = listed;
    for (int64_t tap = 0; tap < tap_count_; ++tap) {
      const int64_t y = tap / across.kernel * down.dilation;
      const int64_t x = tap % across.kernel * across.dilation;
      if (y % down.stride * across.stride + x % across.stride != phase) continue;
      const int64_t inside = y / down.stride * input_.across.length + x / across.stride;
      offsets_[tap] = phase * input_.phase_size() + inside;
      backward_offsets_[listed] = -inside;
      backward_order_[listed++] = tap;
    }
  }
  phase_starts_[down.stride * across.stride] = listed;
}

const float* PlaneWindows::output_mask() const {
  auto* mask = c_.scratch<float>(output_extent() + kPlaneSlack);
  std::fill_n(mask, output_extent() + kPlaneSlack, 0.0F);
  for (int64_t row = 0; row < output_.down.size; ++row)
    std::fill_n(mask + row * output_.across.length, output_.across.size, 1.0F);
  return mask;
}

}  // namespace opdock::cpu
