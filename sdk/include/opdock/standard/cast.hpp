// How Cast converts one element.
#pragma once

#include <limits>

#include "opdock/half.hpp"

namespace opdock {

// Floats become integers by truncation; out of range they saturate, and NaN is 0.
template <class To, class From>
constexpr To cast_element(From value) {
  if constexpr (ShortFloat<From>) {
    return cast_element<To>(static_cast<float>(value));
  } else if constexpr (ShortFloat<To>) {
    return convert<To>(value);
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value > static_cast<From>(Limits::min())) return static_cast<To>(value);
    return value != value ? To{0} : Limits::min();  // NOLINT(misc-redundant-expression): NaN
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace opdock
