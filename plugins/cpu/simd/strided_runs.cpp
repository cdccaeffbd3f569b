#include "simd/strided_runs.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/strided_runs.cpp"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE V evens(V low, [[maybe_unused]] V high) {
#if HWY_TARGET == HWY_SCALAR
  return low;
#else
  return hn::ConcatEven(kTag, high, low);
#endif
}

// Calls body(at, values, lanes) for each vector of the run.
template <class Body>
HWY_INLINE void for_each_strided(const float* row, int64_t stride, int64_t count,
                                 const Body& body) {
  int64_t at = 0;
  if (stride == 1) {
    for (; at + kLanes <= count; at += kLanes) body(at, load(row + at), Lanes<false>());
    if (at < count) body(at, load_first(row + at, count - at), Lanes<true>{count - at});
  } else if (stride == 2 && count > 0) {
    // A pair of vectors ends with an element that is skipped, which the last pair may lack.
    for (; at + kLanes < count; at += kLanes)
      body(at, evens(load(row + 2 * at), load(row + 2 * at + kLanes)), Lanes<false>());
    const int64_t rest = 2 * (count - at) - 1;
    body(at,
         rest <= kLanes
             ? evens(load_first(row + 2 * at, rest), zeros())
             : evens(load(row + 2 * at), load_first(row + 2 * at + kLanes, rest - kLanes)),
         Lanes<true>{count - at});
  } else {
    for (; at < count; at += kLanes) {
      const Lanes<true> lanes{HWY_MIN(kLanes, count - at)};
      float values[kLanes] = {};
      for (int64_t i = 0; i < lanes.count; ++i) values[i] = row[(at + i) * stride];
      body(at, load(values), lanes);
    }
  }
}

void take(const float* row, int64_t stride, float* run, int64_t count) {
  for_each_strided(row, stride, count, [&](int64_t at, V values, auto lanes) HWY_ATTR {
    lanes.write(values, run + at);
  });
}

void add(const float* row, int64_t stride, float* run, int64_t count) {
  for_each_strided(row, stride, count, [&](int64_t at, V values, auto lanes) HWY_ATTR {
    lanes.write(lanes.read(run + at) + values, run + at);
  });
}

void raise(const float* row, int64_t stride, int32_t first, float* peaks, int32_t* places,
           int64_t count) {
  const hn::RebindToSigned<Tag> tag;
  const auto steps = hn::Iota(tag, 0) * hn::Set(tag, static_cast<int32_t>(stride));
  auto* bits = reinterpret_cast<float*>(places);
  for_each_strided(row, stride, count, [&](int64_t at, V values, auto lanes) HWY_ATTR {
    const V peak = lanes.read(peaks + at);
    const V place = lanes.read(bits + at);
    const auto is_first = hn::RebindMask(kTag, hn::BitCast(tag, place) < hn::Zero(tag));
    const auto wins = hn::Or(hn::Or(values > peak, hn::IsNaN(values)), is_first);
    const auto own = hn::Set(tag, static_cast<int32_t>(first + at * stride)) + steps;
    lanes.write(hn::IfThenElse(wins, values, peak), peaks + at);
    lanes.write(hn::IfThenElse(wins, hn::BitCast(kTag, own), place), bits + at);
  });
}

void spread(const float* run, float* row, int64_t stride, int64_t count) {
  int64_t at = 0;
  for (; stride == 1 && at + kLanes <= count; at += kLanes)
    store(load(row + at) + load(run + at), row + at);
  for (; stride == 2 && at + kLanes < count; at += kLanes) {
    V even;
    V odd;
    hn::LoadInterleaved2(kTag, row + 2 * at, even, odd);
    hn::StoreInterleaved2(even + load(run + at), odd, kTag, row + 2 * at);
  }
  for (; at < count; ++at) row[at * stride] += run[at];
}

const StridedRunLoops& table() {
  static constexpr StridedRunLoops kLoops{take, add, raise, spread};
  return kLoops;
}

}  // namespace
}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdock::cpu {
HWY_EXPORT(table);
const StridedRunLoops& strided_run_loops() { return HWY_DYNAMIC_DISPATCH(table)(); }
}  // namespace opdock::cpu
#endif
