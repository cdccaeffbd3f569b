#include "simd/arithmetic.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/arithmetic.cpp"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {
namespace {

using S = const Scalars&;

HWY_INLINE V add(S, V x, V y) { return x + y; }
HWY_INLINE V subtract(S, V x, V y) { return x - y; }
HWY_INLINE V multiply(S, V x, V y) { return x * y; }
HWY_INLINE V divide(S, V x, V y) { return x / y; }

template <V (*Operation)(S, V, V)>
struct Binary {
  static HWY_INLINE V scalar_right(S s, V x) { return Operation(s, x, splat(s.a)); }
  static HWY_INLINE V scalar_left(S s, V x) { return Operation(s, splat(s.a), x); }
  static constexpr BinaryLoops loops() {
    return {kMap<Operation>, kMap<scalar_right>, kMap<scalar_left>};
  }
};

HWY_INLINE V maximum(S, V x, V y) { return larger(x, y); }
HWY_INLINE V minimum(S, V x, V y) { return hn::IfThenElse(hn::Or(x < y, hn::IsNaN(x)), x, y); }
HWY_INLINE V weighted_sum(S s, V x, V y) { return hn::MulAdd(splat(s.b), y, splat(s.a) * x); }
HWY_INLINE V where_equal(S, V x, V y, V z) { return hn::IfThenElseZero(x == y, z); }
HWY_INLINE V centred_product(S, V x, V y, V z, V w) { return hn::MulAdd(y, z - w, x); }

HWY_INLINE V normalise(S, V x, V mean, V scale, V shift) {
  return hn::MulAdd(x - mean, scale, shift);
}
HWY_INLINE V normalise_by_scalars(S s, V x) {
  return normalise(s, x, splat(s.a), splat(s.b), splat(s.c));
}
HWY_INLINE V normalise_and_add(S s, V x, V y, V mean, V scale, V shift, V factor) {
  return hn::MulAdd(factor, y, normalise(s, x, mean, scale, shift));
}
HWY_INLINE V normalise_and_add_by_scalars(S s, V x, V y) {
  return hn::MulAdd(splat(s.d), y, normalise_by_scalars(s, x));
}

void fill(float value, float* target, int64_t count) {
  if (count < kLanes) return store_first(splat(value), target, count);
  for (int64_t at = 0; at < count - kLanes; at += kLanes) store(splat(value), target + at);
  store(splat(value), target + count - kLanes);
}

void copy(const void* source, void* target, int64_t size) {
  const hn::ScalableTag<uint8_t> bytes;
  constexpr auto kStep = static_cast<int64_t>(hn::MaxLanes(bytes));
  const auto* from = static_cast<const uint8_t*>(source);
  auto* to = static_cast<uint8_t*>(target);
  const auto move = [&](int64_t at)
                        HWY_ATTR { hn::StoreU(hn::LoadU(bytes, from + at), bytes, to + at); };
  // Between the first vector and the last, the stores are aligned.
  move(0);
#pragma GCC unroll 4
  for (auto at = static_cast<int64_t>(kStep - reinterpret_cast<uintptr_t>(to) % kStep);
       at < size - kStep; at += kStep)
    move(at);
  move(size - kStep);
}

void repeat(uint64_t pattern, int64_t period, void* target, int64_t size) {
  const hn::ScalableTag<uint64_t> words;
  constexpr auto kStep = static_cast<int64_t>(hn::MaxLanes(words) * sizeof pattern);
  const auto values = hn::Set(words, pattern);
  auto* to = static_cast<uint8_t*>(target);
  const auto put = [&](int64_t at) HWY_ATTR {
    hn::StoreU(values, words, reinterpret_cast<uint64_t*>(to + at));
  };
  put(0);
#pragma GCC unroll 4
  for (auto at = static_cast<int64_t>(kStep - reinterpret_cast<uintptr_t>(to) % kStep) & -period;
       at < size - kStep; at += kStep)
    put(at);
  put(size - kStep);
}

const ArithmeticLoops& table() {
  static constexpr ArithmeticLoops kLoops{
      .fill = fill,
      .copy = copy,
      .repeat = repeat,
      .add = Binary<add>::loops(),
      .subtract = Binary<subtract>::loops(),
      .multiply = Binary<multiply>::loops(),
      .divide = Binary<divide>::loops(),
      .maximum = kMap<maximum>,
      .minimum = kMap<minimum>,
      .weighted_sum = kMap<weighted_sum>,
      .where_equal = kMap<where_equal>,
      .centred_product = kMap<centred_product>,
      .normalise = kMap<normalise>,
      .normalise_by_scalars = kMap<normalise_by_scalars>,
      .normalise_and_add = kMap<normalise_and_add>,
      .normalise_and_add_by_scalars = kMap<normalise_and_add_by_scalars>,
  };
  return kLoops;
}

}  // namespace
}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdock::cpu {
HWY_EXPORT(table);
const ArithmeticLoops& arithmetic_loops() { return HWY_DYNAMIC_DISPATCH(table)(); }
}  // namespace opdock::cpu
#endif
