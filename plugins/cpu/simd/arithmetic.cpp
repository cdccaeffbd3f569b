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

const ArithmeticLoops& table() {
  static constexpr ArithmeticLoops kLoops{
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
