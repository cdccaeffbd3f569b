// What back ends must agree on for arithmetic and PRelu.
#pragma once

#include "opdock/standard/broadcast.hpp"
#include "opdock/standard/channels.hpp"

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
