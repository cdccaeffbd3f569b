#include "simd/narrowing.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/narrowing.cpp"
#include <hwy/foreach_target.h>

#include "simd/panel_steps-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToUnsigned<Tag> kBits;
constexpr hn::Rebind<hwy::float16_t, Tag> kHalves;
using Bits = hn::Vec<decltype(kBits)>;

// To the nearest bfloat16, ties to even, in the high half.
HWY_INLINE Bits rounded(V x) {
  const Bits bits = hn::BitCast(kBits, x);
  const Bits raised =
      bits + hn::Set(kBits, 0x7FFF) + (hn::ShiftRight<16>(bits) & hn::Set(kBits, 1));
  return hn::IfThenElse(hn::RebindMask(kBits, hn::IsNaN(x)), hn::Set(kBits, 0x7FC00000), raised) &
         hn::Set(kBits, 0xFFFF0000U);
}

bool fit(PanelFormat format, const float* weights, int64_t count) {
  constexpr int64_t kAtOnce = 1024;
  for (int64_t first = 0; first < count; first += kAtOnce) {
    Bits lost = hn::Zero(kBits);
    for_each_vector(HWY_MIN(kAtOnce, count - first), [&](int64_t at, auto lanes) HWY_ATTR {
      const V x = lanes.read(weights + first + at);
      const Bits kept = format == PanelFormat::float16
                            ? hn::BitCast(kBits, hn::PromoteTo(kTag, hn::DemoteTo(kHalves, x)))
                            : hn::BitCast(kBits, x) & hn::Set(kBits, 0xFFFF0000U);
      lost = lost | (kept ^ hn::BitCast(kBits, x));
    });
    if (!hn::AllTrue(kBits, lost == hn::Zero(kBits))) return false;
  }
  return true;
}

void narrow_panel(PanelFormat format, const float* source, int64_t rows, int64_t width,
                  float* target) {
  for (int64_t row = 0; row < rows; row += 2, source += 2 * width, target += width) {
    for (int64_t at = 0; at < width; at += kLanes) {
      const V first = load(source + at);
      const V second = row + 1 < rows ? load(source + width + at) : zeros();
      if (format == PanelFormat::float16) {
        auto* halves = reinterpret_cast<hwy::float16_t*>(target + at);
        hn::StoreU(hn::DemoteTo(kHalves, first), kHalves, halves);
        hn::StoreU(hn::DemoteTo(kHalves, second), kHalves, halves + kLanes);
      } else {
        store(hn::BitCast(kTag, hn::ShiftRight<16>(rounded(first)) | rounded(second)), target + at);
      }
    }
  }
}

void round_row(const float* source, int64_t count, float* target) {
  constexpr hn::RebindToSigned<Tag> kSigned;
  constexpr hn::Rebind<uint16_t, Tag> kShorts;
  auto* bytes = reinterpret_cast<char*>(target);
  for_each_vector(count, [&](int64_t at, auto lanes) HWY_ATTR {
    const auto wide = hn::BitCast(kSigned, hn::ShiftRight<16>(rounded(lanes.read(source + at))));
    uint16_t shorts[kLanes];
    hn::StoreU(hn::DemoteTo(kShorts, wide), kShorts, shorts);
    std::memcpy(bytes + 2 * at, shorts, 2 * lanes.count);
  });
  if (count % 2 != 0) std::memset(bytes + 2 * count, 0, 2);
}

void widen_panel(PanelFormat format, const float* source, int64_t pairs, int64_t width,
                 float* target) {
  const bool is_float16 = format == PanelFormat::float16;
  for (int64_t pair = 0; pair < pairs; ++pair, source += width, target += 2 * width) {
    for (int64_t at = 0; at < width; at += kLanes) {
      for (const int64_t part : {0, 1}) {
        store(is_float16 ? Float16Step::right(source + at, part)
                         : half_of_pairs(load(source + at), part),
              target + part * width + at);
      }
    }
  }
}

bool widens_freely() {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  // From Zen 3 on.
  return __builtin_cpu_is("amd") != 0 && __builtin_cpu_is("amdfam17h") == 0;
#else
  return false;
#endif
}

const NarrowingLoops& table() {
  static const NarrowingLoops kLoops{fit, narrow_panel, round_row, widen_panel, widens_freely()};
  return kLoops;
}

}  // namespace
}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdock::cpu {
HWY_EXPORT(table);
const NarrowingLoops& narrowing_loops() { return HWY_DYNAMIC_DISPATCH(table)(); }
}  // namespace opdock::cpu
#endif
