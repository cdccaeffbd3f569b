// IEEE 754 binary16 and bfloat16 as storage types, with conversions that need no special
// instructions.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

namespace opdock {

struct Half {
  uint16_t bits;

  Half() = default;

  // Rounds to the nearest, ties to even.
  explicit Half(float value) {
    const auto word = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = word & 0x7FFFFFFFU;
    uint32_t rounded = 0;
    if (magnitude > 0x7F800000U) {
      rounded = 0x7E00U;
    } else if (magnitude >= 0x47800000U) {  // 65536 and above
      rounded = 0x7C00U;
    } else if (magnitude < 0x38800000U) {
      // Subnormal: beside 0.5, a float's last place is 2^-24, so the addition does the rounding.
      rounded = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7FFU;
    } else {
      rounded = (magnitude - 0x38000000U + 0xFFFU + ((magnitude >> 13U) & 1U)) >> 13U;
    }
    bits = static_cast<uint16_t>(((word >> 16U) & 0x8000U) | rounded);
  }

  explicit operator float() const {
    const uint32_t magnitude = bits & 0x7FFFU;
    uint32_t word = (magnitude << 13U) + 0x38000000U;
    if (magnitude >= 0x7C00U) word |= 0x7F800000U;
    if (magnitude < 0x0400U) {
      word = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    }
    return std::bit_cast<float>(word | ((bits & 0x8000U) << 16U));
  }
};

// The upper half of a float.
struct BFloat16 {
  uint16_t bits;

  BFloat16() = default;

  // Rounds to the nearest, ties to even.
  constexpr explicit BFloat16(float value) : bits(0) {
    const auto word = std::bit_cast<uint32_t>(value);
    const bool is_nan = (word & 0x7FFFFFFFU) > 0x7F800000U;
    const uint32_t rounded = is_nan ? word | 0x400000U : word + 0x7FFFU + ((word >> 16U) & 1U);
    bits = static_cast<uint16_t>(rounded >> 16U);
  }

  constexpr explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16U); }
};

template <class T>
concept ShortFloat = std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>;

// A float that rounds to the same ShortFloat as `value` does. The nearest one may be a tie that
// `value` is not, so of the two around an inexact value this takes the odd one.
constexpr float rounded_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  const auto word = std::bit_cast<uint32_t>(nearest);
  if ((word & 1U) != 0 || !(nearest < value || nearest > value)) return nearest;
  const bool is_short = value > 0 ? nearest < value : nearest > value;
  return std::bit_cast<float>(is_short ? word + 1 : word - 1);
}

// static_cast, extended to a ShortFloat on either side.
template <class To, class From>
constexpr To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (ShortFloat<To> && std::is_same_v<From, double>) {
    return To(rounded_to_odd(value));
  } else if constexpr (ShortFloat<To> || ShortFloat<From>) {
    return static_cast<To>(static_cast<float>(value));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace opdock
