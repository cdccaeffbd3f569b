// Inputs that hold a few integers, such as axes or sizes, as inference and kernels read them.
#pragma once

#include <optional>

#include "opdock/inference.hpp"

namespace opdock {

// The number of its elements, on which a rank depends.
inline int64_t known_length(const InferContext& c, int input) {
  require(c.input(input).count() != kUnknown, "the length of '", c.input_name(input),
          "' must be known at planning");
  return c.input(input).count();
}

// Nothing until its contents are known.
inline std::optional<Shape> known_integers(const InferContext& c, int input) {
  c.expect_integers(input);
  if (!c.input(input).has_contents()) return std::nullopt;
  return integers_in(c.input(input));
}

// The same for a single size, which is kUnknown until then.
inline int64_t known_size(const InferContext& c, int input) {
  c.expect_count(input, 1, "a single number");
  const std::optional<Shape> list = known_integers(c, input);
  return list ? given_shape(*list)[0] : kUnknown;
}

// Distinct positions in [0, rank).
inline Shape canonical_axes(const Shape& axes, int rank) {
  Shape positions;
  for (const int64_t axis : axes) {
    const int position = canonical_axis(axis, rank);
    require(std::ranges::count(positions, position) == 0, "axis ", position, " is named twice");
    positions.append(position);
  }
  return positions;
}

// first, first + 1, ..., end - 1
inline Shape axis_range(int64_t first, int64_t end) {
  Shape axes;
  for (int64_t axis = first; axis < end; ++axis) axes.append(axis);
  return axes;
}

}  // namespace opdock
