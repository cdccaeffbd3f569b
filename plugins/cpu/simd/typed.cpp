// These are plain loops, which the compiler vectorises for each target: a hundred pairs of dtypes
// are too many to write by hand.
#include "simd/typed.hpp"

#include <cmath>
#include <numbers>
#include <tuple>

#include "opdock/standard/cast.hpp"
#include "simd/rows.hpp"
#include "simd/segments.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/typed.cpp"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {
namespace {

// cast_element without its branches, where a vector instruction can convert.
template <class To, class From>
HWY_INLINE To cast_lane(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool> && sizeof(To) <= 4) {
    using Limits = std::numeric_limits<To>;
    constexpr auto kLeast = static_cast<From>(Limits::min());
    constexpr auto kMost = static_cast<From>(Limits::max());
    const From raised = value > kLeast ? value : (value <= kLeast ? kLeast : 0);
    const auto inside = static_cast<int32_t>(raised < kMost ? raised : 0);
    return static_cast<To>(raised < kMost ? inside : Limits::max());
  } else {
    return cast_element<To>(value);
  }
}

template <class To, class From>
void cast(const void* source, void* target, int64_t count) {
  // GCC vectorises no load of a bool.
  using Stored = std::conditional_t<std::is_same_v<From, bool>, uint8_t, From>;
  const auto* __restrict from = static_cast<const Stored*>(source);
  auto* __restrict to = static_cast<To*>(target);
  [[maybe_unused]] constexpr int64_t kBlock = 1024;
  if constexpr (std::is_same_v<From, To>) {
    std::memcpy(target, source, count * sizeof(To));
  } else if constexpr (std::is_same_v<From, Half> && std::is_same_v<To, float>) {
    segment_loops().widen(from, to, count);
  } else if constexpr (std::is_same_v<From, float> && std::is_same_v<To, Half>) {
    segment_loops().narrow(from, to, count);
  } else if constexpr (std::is_same_v<From, Half> ||
                       (std::is_same_v<To, Half> && !std::is_same_v<From, double>)) {
    float floats[kBlock];
    for (int64_t at = 0; at < count; at += kBlock) {
      cast<float, From>(from + at, floats, HWY_MIN(kBlock, count - at));
      cast<To, float>(floats, to + at, HWY_MIN(kBlock, count - at));
    }
  } else if constexpr (std::is_same_v<From, float> && std::is_same_v<To, int64_t>) {
    // Few targets convert vectors to or from int64, but most values fit an int32.
    for (int64_t at = 0; at < count; at += kBlock) {
      const int64_t end = HWY_MIN(at + kBlock, count);
      if (row_loops().largest_magnitude(from + at, end - at) < 0x1p31F) {
        for (int64_t i = at; i < end; ++i) to[i] = static_cast<int32_t>(from[i]);
      } else {
        for (int64_t i = at; i < end; ++i) to[i] = cast_element<To>(from[i]);
      }
    }
  } else if constexpr (std::is_same_v<From, int64_t> && std::is_same_v<To, float>) {
    for (int64_t at = 0; at < count; at += kBlock) {
      const int64_t end = HWY_MIN(at + kBlock, count);
      uint64_t high_bits = 0;
      for (int64_t i = at; i < end; ++i) {
        high_bits |= (static_cast<uint64_t>(from[i]) + 0x80000000U) >> 32U;
        to[i] = static_cast<float>(static_cast<int32_t>(from[i]));
      }
      for (int64_t i = at; high_bits != 0 && i < end; ++i) to[i] = static_cast<float>(from[i]);
    }
  } else {
    for (int64_t i = 0; i < count; ++i) to[i] = cast_lane<To>(from[i]);
  }
}

template <Operation Op, class T>
HWY_INLINE T arithmetic(T a, T b) {
  return compute(Op, a, b);
}

// For a positive, finite x, to 1e-11: x is m 2^e with m near 1, and log(m) is 2 atanh(s).
HWY_INLINE double binary_log(double x) {
  constexpr auto kRootHalf = std::bit_cast<uint64_t>(std::numbers::sqrt2 / 2);
  constexpr auto kOne = std::bit_cast<uint64_t>(1.0);
  const uint64_t biased = (std::bit_cast<uint64_t>(x) + (kOne - kRootHalf)) >> 52U;
  const auto m = std::bit_cast<double>(std::bit_cast<uint64_t>(x) - (biased << 52U) + kOne);
  const double e =
      std::bit_cast<double>(biased | std::bit_cast<uint64_t>(0x1p52)) - (0x1p52 + 1023);
  const double s = (m - 1) / (m + 1);
  const double z = s * s;
  const double series = (1 + z * (1.0 / 3)) +
                        z * z * ((1.0 / 5 + z * (1.0 / 7)) + z * z * (1.0 / 9 + z * (1.0 / 11)));
  return e + s * series * (2 * std::numbers::log2e);
}

// To 1e-9, for |t| up to 200.
HWY_INLINE double binary_exp(double t) {
  constexpr double kRounder = 0x1.8p52 + 1023;  // leaves the biased exponent in the low bits
  const double rounded = t + kRounder;
  const double r = (t - (rounded - kRounder)) * std::numbers::ln2;
  const double z = r * r;
  const double low = (1 + r) + z * (1.0 / 2 + r * (1.0 / 6));
  const double high =
      (1.0 / 24 + r * (1.0 / 120)) + z * (1.0 / 720 + r * (1.0 / 5040) + z * (1.0 / 40320));
  return (low + z * z * high) * std::bit_cast<double>(std::bit_cast<uint64_t>(rounded) << 52U);
}

// In double precision, as a float's logarithm would cost a large power two of its digits.
HWY_INLINE float power(float x, float y) {
  const double size = std::abs(double{x});
  const double exponent = y;
  double log = binary_log(size);
  log = size < kInfinity ? log : size;
  log = size == 0 ? -double{kInfinity} : log;
  double t = exponent * log;
  t = exponent == 0 ? 0 : t;
  t = size == 1 ? 0 : t;
  t = t > 200 ? 200 : t;
  t = t < -200 ? -200 : t;
  const auto magnitude = static_cast<float>(binary_exp(t));
  const float of_whole = std::trunc(y / 2) * 2 == y ? magnitude : std::copysign(magnitude, x);
  const float of_negative = x > -kInfinity ? std::numeric_limits<float>::quiet_NaN() : magnitude;
  const float of_fraction = x < 0 ? of_negative : magnitude;
  return std::trunc(y) == y ? of_whole : of_fraction;
}

template <Relation R, class T>
HWY_INLINE auto relate(T a, T b) {
  if constexpr (R == Relation::maximum || R == Relation::minimum) {
    const T chosen = (R == Relation::maximum ? a > b : a < b) ? a : b;
    return a != a ? a : chosen;  // NOLINT(misc-redundant-expression): NaN
  } else {
    return static_cast<uint8_t>(R == Relation::equal ? a == b
                                                     : (R == Relation::less ? a < b : a <= b));
  }
}

template <BitOperation Op, class T>
HWY_INLINE T combine_bits(T a, T b) {
  return static_cast<T>(Op == BitOperation::both ? a & b
                                                 : (Op == BitOperation::either ? a | b : a ^ b));
}

template <class T, auto Function>
void combine(const void* left, bool repeats_a, const void* right, bool repeats_b, void* result,
             int64_t count) {
  const auto* a = static_cast<const T*>(left);
  const auto* b = static_cast<const T*>(right);
  auto* y = static_cast<decltype(Function(*a, *b))*>(result);
  const T first_a = *a;
  const T first_b = *b;
  if (repeats_a) {
    for (int64_t i = 0; i < count; ++i) y[i] = Function(first_a, b[i]);
  } else if (repeats_b) {
    for (int64_t i = 0; i < count; ++i) y[i] = Function(a[i], first_b);
  } else {
    for (int64_t i = 0; i < count; ++i) y[i] = Function(a[i], b[i]);
  }
}

CastLoop find_cast(DType from, DType to) {
  CastLoop loop = nullptr;
  const auto among_common = [](auto choose) {
    [&]<class... T>(std::tuple<T...>) {
      (choose(T{}), ...);
    }(std::tuple<float, double, Half, int8_t, int32_t, int64_t, uint8_t, bool>());
  };
  among_common([&]<class From>(From) {
    among_common([&]<class To>(To) {
      if (from == kDTypeOf<From> && to == kDTypeOf<To>) loop = cast<To, From>;
    });
  });
  if (from == DType::float32 && to == DType::bfloat16) loop = cast<BFloat16, float>;
  if (from == DType::bfloat16 && to == DType::float32) loop = cast<float, BFloat16>;
  if (from == DType::int16 && to == DType::float32) loop = cast<float, int16_t>;
  if (from == DType::uint16 && to == DType::float32) loop = cast<float, uint16_t>;
  return loop;
}

TypedLoop find_combination(Operation operation, DType dtype) {
  TypedLoop loop = nullptr;
  visit_among<int32_t, int64_t, uint64_t, double>(dtype, [&]<class T>(T) {
    constexpr TypedLoop kLoops[] = {combine<T, arithmetic<Operation::add, T>>,
                                    combine<T, arithmetic<Operation::subtract, T>>,
                                    combine<T, arithmetic<Operation::multiply, T>>,
                                    combine<T, arithmetic<Operation::divide, T>>};
    loop = kLoops[static_cast<int>(operation)];
  });
  return loop;
}

TypedLoop find_relation(Relation relation, DType dtype) {
  TypedLoop loop = nullptr;
  visit_among<float, double, int32_t, int64_t, uint64_t>(dtype, [&]<class T>(T) {
    constexpr TypedLoop kLoops[] = {
        combine<T, relate<Relation::maximum, T>>, combine<T, relate<Relation::minimum, T>>,
        combine<T, relate<Relation::equal, T>>, combine<T, relate<Relation::less, T>>,
        combine<T, relate<Relation::less_or_equal, T>>};
    loop = kLoops[static_cast<int>(relation)];
  });
  return loop;
}

template <class T>
TypedLoop bits_of(BitOperation operation) {
  constexpr TypedLoop kLoops[] = {combine<T, combine_bits<BitOperation::both, T>>,
                                  combine<T, combine_bits<BitOperation::either, T>>,
                                  combine<T, combine_bits<BitOperation::one, T>>};
  return kLoops[static_cast<int>(operation)];
}

TypedLoop find_bits(BitOperation operation, int64_t size) {
  if (size == 1) return bits_of<uint8_t>(operation);
  return size == 4 ? bits_of<uint32_t>(operation) : bits_of<uint64_t>(operation);
}

TypedLoop find_power() { return combine<float, power>; }

}  // namespace
}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdock::cpu {
HWY_EXPORT(find_cast);
HWY_EXPORT(find_combination);
HWY_EXPORT(find_power);
TypedLoop power_loop() { return HWY_DYNAMIC_DISPATCH(find_power)(); }
HWY_EXPORT(find_relation);
HWY_EXPORT(find_bits);
TypedLoop relation_loop(Relation relation, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_relation)(relation, dtype);
}
TypedLoop bits_loop(BitOperation operation, int64_t size) {
  return HWY_DYNAMIC_DISPATCH(find_bits)(operation, size);
}
CastLoop vector_cast_loop(DType from, DType to) {
  return HWY_DYNAMIC_DISPATCH(find_cast)(from, to);
}
TypedLoop typed_loop(Operation operation, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_combination)(operation, dtype);
}
}  // namespace opdock::cpu
#endif
