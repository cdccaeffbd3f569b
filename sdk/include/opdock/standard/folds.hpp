// What back ends must agree on for the second version of the reductions.
#pragma once

#include <limits>

#include "opdock/standard/elementwise.hpp"

namespace opdock {

enum class Fold { sum, mean, product, max, min };

// With 1 on the reduced axes, or without them.
inline Shape folded_shape(const Shape& shape, const Shape& axes, bool none_means_all, bool keeps) {
  uint32_t bits = axes.rank() == 0 && none_means_all ? ~0U : 0U;
  for (const int64_t axis : axes) bits |= 1U << canonical_axis(axis, shape.rank());
  Shape result;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const bool is_reduced = (bits >> axis & 1U) != 0;
    if (keeps || !is_reduced) result.append(is_reduced ? 1 : shape[axis]);
  }
  return result;
}

template <class T>
constexpr T neutral_element(Fold fold) {
  using Limits = std::numeric_limits<T>;
  if (fold == Fold::max)
    return Limits::has_infinity ? static_cast<T>(-Limits::infinity()) : Limits::lowest();
  if (fold == Fold::min) return Limits::has_infinity ? Limits::infinity() : Limits::max();
  return static_cast<T>(fold == Fold::product ? 1 : 0);
}

// NaN wins.
template <class T>
constexpr T fold_in(Fold fold, T so_far, T x) {
  if (fold != Fold::max && fold != Fold::min)
    return compute(fold == Fold::product ? Operation::multiply : Operation::add, so_far, x);
  // NOLINTNEXTLINE(misc-redundant-expression): NaN
  return (fold == Fold::max ? x > so_far : x < so_far) || x != x ? x : so_far;
}

}  // namespace opdock
