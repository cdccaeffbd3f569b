// What back ends must agree on for arithmetic and PRelu.
#pragma once

#include <cmath>

#include "opdock/standard/broadcast.hpp"
#include "opdock/standard/channels.hpp"
#include "opdock/standard/host_device.hpp"

namespace opdock {

enum class Operation { add, subtract, multiply, divide };

// Integers wrap around. An integer divisor is not 0.
template <class T>
constexpr T compute(Operation operation, T a, T b) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const auto x = static_cast<Wrapping>(a);  // NOLINT(bugprone-signed-char-misuse): a number
  const auto y = static_cast<Wrapping>(b);  // NOLINT(bugprone-signed-char-misuse)
  if (operation == Operation::add) return static_cast<T>(x + y);
  if (operation == Operation::subtract) return static_cast<T>(x - y);
  // Dividing the lowest integer by -1 would trap.
  const bool multiplies =
      operation == Operation::multiply || (std::signed_integral<T> && b == static_cast<T>(-1));
  return multiplies ? static_cast<T>(x * y) : a / b;
}

// With the sign of b if it is floored, and otherwise with that of a. An integer b is not 0.
template <class T>
OPDOCK_HOST_DEVICE T remainder_of(T a, T b, bool is_floored) {
  T rest = 0;
  if constexpr (std::is_floating_point_v<T>) {
    rest = std::fmod(a, b);
    if (is_floored && rest == 0) return std::copysign(rest, b);
  } else if (!std::is_signed_v<T> || b != static_cast<T>(-1)) {
    rest = a % b;
  }
  if constexpr (std::is_signed_v<T>) {
    if (is_floored && rest != 0 && (rest < 0) != (b < 0)) return rest + b;
  }
  return rest;
}

inline std::string zero_divisor_message(std::string_view position) {
  return concat("integer division by zero, at position ", position, " of the divisor");
}

// PRelu's X and the slopes as [outer, channels, inner].
inline Broadcast prelu_shapes(const Tensor& x, const Tensor& slope, Order order) {
  const ChannelLayout layout =
      slope.count() == 1 ? ChannelLayout{1, 1, x.count()} : ChannelLayout::of(x.shape(), order);
  const Shape full{layout.outer, layout.channels, layout.inner};
  return {full, {1, layout.channels, 1}, full};
}

}  // namespace opdock
