// What back ends must agree on for the operators that gather and scatter by coordinates.
#pragma once

#include "opdock/standard/folds.hpp"

namespace opdock {

enum class ScatterUpdate { replace, add, multiply, maximum, minimum, mean };

// No kernel sees a mean, which is expanded to sums.
inline ScatterUpdate scatter_update(const Node& node) {
  return static_cast<ScatterUpdate>(
      node.choice("reduction", {"none", "add", "mul", "max", "min", "mean"}));
}

template <class T>
constexpr T updated(ScatterUpdate how, T held, T update) {
  if (how == ScatterUpdate::replace) return update;
  if (how == ScatterUpdate::add) return fold_in(Fold::sum, held, update);
  if (how == ScatterUpdate::multiply) return fold_in(Fold::product, held, update);
  return fold_in(how == ScatterUpdate::maximum ? Fold::max : Fold::min, held, update);
}

// The CPU passes numbers. A device passes placeholders, and declares a fault.
template <class Number>
std::string bad_coordinate_message(const Number& index, const Number& size) {
  return concat("the index ", index, " is outside an axis of ", size);
}
template <class Number>
std::string cache_overflow_message(const Number& added, const Number& start, const Number& length) {
  return concat(added, " entries from position ", start, " do not fit a cache of ", length);
}

}  // namespace opdock
