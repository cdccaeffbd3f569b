// How a tile reads and multiplies each PanelFormat. Highway includes this once for each target.
#if defined(OPDOCK_CPU_PANEL_STEPS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OPDOCK_CPU_PANEL_STEPS_INL
#undef OPDOCK_CPU_PANEL_STEPS_INL
#else
#define OPDOCK_CPU_PANEL_STEPS_INL
#endif

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {

// A vector of a panel gives `kParts` right factors, each for one word of A.
struct FloatStep {
  static constexpr int64_t kParts = 1;
  static HWY_INLINE V right(const float* words, int64_t) { return load(words); }
  static HWY_INLINE V add(V sum, V left, V weights) { return hn::MulAdd(left, weights, sum); }
};

HWY_INLINE V half_of_pairs(V pairs, int64_t part) {
  constexpr hn::RebindToUnsigned<Tag> kBits;
  const auto bits = hn::BitCast(kBits, pairs);
  return hn::BitCast(kTag,
                     part == 0 ? hn::ShiftLeft<16>(bits) : bits & hn::Set(kBits, 0xFFFF0000U));
}

struct BFloat16Step : FloatStep {
  static constexpr int64_t kParts = 2;
  static HWY_INLINE V right(const float* words, int64_t part) {
    if (kTileVectors > 2) return half_of_pairs(load(words), part);
    // With 16 registers, a tile has none left for a mask. This reads two bytes beyond the panels.
    return half_of_pairs(
        load(reinterpret_cast<const float*>(reinterpret_cast<const char*>(words) + 2 * part)), 0);
  }
};

struct Float16Step : FloatStep {
  static constexpr bool kIsNative =
      HWY_ARCH_X86 ? HWY_TARGET <= HWY_AVX2 : HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON;
  static constexpr int64_t kParts = 2;
  static HWY_INLINE V right(const float* words, int64_t part) {
    constexpr hn::Rebind<hwy::float16_t, Tag> kHalves;
    return hn::PromoteTo(
        kTag, hn::LoadU(kHalves, reinterpret_cast<const hwy::float16_t*>(words) + part * kLanes));
  }
};

struct RoundedStep : FloatStep {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  static constexpr bool kIsCompiled = true;
  static bool is_available() { return __builtin_cpu_supports("avx512bf16") != 0; }
  // In assembly, as it is no part of the target and a tile is compiled for its target.
  static HWY_INLINE V add(V sum, V left, V weights) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(weights.raw));
    return sum;
  }
#else
  // The portable target has it so that any machine can test all around that instruction.
  static constexpr bool kIsCompiled = HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128;
  static bool is_available() { return kIsCompiled; }
  static HWY_INLINE V add(V sum, V left, V weights) {
    sum = hn::MulAdd(half_of_pairs(left, 1), half_of_pairs(weights, 1), sum);
    return hn::MulAdd(half_of_pairs(left, 0), half_of_pairs(weights, 0), sum);
  }
#endif
};

}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
