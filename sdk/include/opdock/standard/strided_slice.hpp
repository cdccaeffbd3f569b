// Which elements the second version of Slice takes.
#pragma once

#include "opdock/standard/lists.hpp"

namespace opdock {

enum SliceInput { kSliced, kStarts, kEnds, kAxes, kSteps };

struct SliceRanges {
  Shape starts;
  Shape sizes;
  Shape steps;

  // `Context` is that of inference or of a run.
  template <class Context>
  explicit SliceRanges(const Context& c) : sizes(c.input(kSliced).shape()) {
    starts = Shape::filled(sizes.rank(), 0);
    steps = Shape::filled(sizes.rank(), 1);
    const auto is_known = [&](int input) {
      return !c.has_input(input) || c.input(input).has_contents();
    };
    if (!is_known(kAxes) || c.input(kStarts).count() == kUnknown) {
      sizes = Shape::filled(sizes.rank(), kUnknown);
      return;
    }
    const Shape axes = canonical_axes(
        c.has_input(kAxes) ? integers_in(c.input(kAxes)) : axis_range(0, c.input(kStarts).count()),
        sizes.rank());
    for (int i = 0; i < axes.rank(); ++i) {
      const auto axis = static_cast<int>(axes[i]);
      if (sizes[axis] != kUnknown && is_known(kStarts) && is_known(kEnds) && is_known(kSteps)) {
        cut(axis, c.input(kStarts).integer(i), c.input(kEnds).integer(i),
            c.has_input(kSteps) ? c.input(kSteps).integer(i) : 1);
      } else {
        sizes[axis] = kUnknown;
      }
    }
  }

  void cut(int axis, int64_t start, int64_t end, int64_t step) {
    require(step != 0, "the step on axis ", axis, " is 0");
    const int64_t size = sizes[axis];
    if (size == 0) return;
    const int64_t back = step < 0 ? 1 : 0;
    starts[axis] = std::clamp<int64_t>(start < 0 ? start + size : start, 0, size - back);
    end = std::clamp(end < 0 ? end + size : end, -back, size - back);
    steps[axis] = std::clamp(step, -size, size);
    const int64_t reach = step < 0 ? starts[axis] - end : end - starts[axis];
    sizes[axis] = ceil_div(std::max<int64_t>(reach, 0), std::abs(steps[axis]));
  }
};

}  // namespace opdock
