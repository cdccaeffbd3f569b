// What the integer tiles share, and the one step in which they differ from processor to processor.
// Highway includes this once for each target.
#if defined(OPDOCK_CPU_INTEGER_DOTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef OPDOCK_CPU_INTEGER_DOTS_INL
#undef OPDOCK_CPU_INTEGER_DOTS_INL
#else
#define OPDOCK_CPU_INTEGER_DOTS_INL
#endif

#include "simd/integer_product.hpp"
#include "simd/vector-inl.hpp"

#undef OPDOCK_X86_VECTORS
#undef OPDOCK_NATIVE_DOT
#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
#define OPDOCK_X86_VECTORS
#include <cpuid.h>
#elif HWY_ARCH_ARM_A64
#include <sys/auxv.h>
#endif

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {

inline constexpr hn::RebindToSigned<Tag> kWordTag;
using Words = hn::Vec<decltype(kWordTag)>;

HWY_INLINE Words load_words(const void* source) {
  return hn::LoadU(kWordTag, static_cast<const int32_t*>(source));
}
HWY_INLINE Words splat_word(const void* source) {
  int32_t word = 0;
  std::memcpy(&word, source, sizeof word);
  return hn::Set(kWordTag, word);
}

// Bytes by which fetching leads reading, where each weight is used once.
inline constexpr int64_t kStreamingLead = 1024;

// What a tile fetches: `step` more bytes in each turn of its loop.
struct Upcoming {
  const char* address;
  int64_t step;

  // The tiles on one panel share out the next one. A single tile just stays ahead of itself.
  Upcoming(const void* panel, int64_t turns, int64_t turn_bytes, int64_t tile, int64_t tiles)
      : address(static_cast<const char*>(panel)), step((turn_bytes + tiles - 1) / tiles) {
    address += tiles == 1 ? kStreamingLead : turns * (turn_bytes + tile * step);
  }
  template <int64_t MostBytes>
  HWY_INLINE void fetch() {
#pragma GCC unroll 8
    for (int64_t at = 0; at < MostBytes; at += 64) prefetch_line(address + at);
    address += step;
  }
};

HWY_INLINE void store_columns(V value, float* row, int64_t column, int64_t columns) {
  if (HWY_LIKELY(column + kLanes <= columns)) return store(value, row + column);
  if (column < columns) store_first(value, row + column, columns - column);
}

// `add` multiplies the four unsigned bytes of each word by the four signed ones, and adds the
// products to a sum. `start` begins one, and `finish` turns such a sum into int32.
struct PortableDot {
  using Left = uint8_t;
  static constexpr bool kWidens = false;

  template <int Byte = 0>
  static HWY_INLINE Words add(Words sum, Words unsigned_bytes, Words signed_bytes) {
    sum = sum + (hn::ShiftRight<8 * Byte>(unsigned_bytes) & hn::Set(kWordTag, 255)) *
                    hn::ShiftRight<24>(hn::ShiftLeft<24 - 8 * Byte>(signed_bytes));
    if constexpr (Byte < 3) sum = add<Byte + 1>(sum, unsigned_bytes, signed_bytes);
    return sum;
  }
  static HWY_INLINE Words start(Words unsigned_bytes, Words signed_bytes) {
    return add(hn::Zero(kWordTag), unsigned_bytes, signed_bytes);
  }
  static HWY_INLINE Words finish(Words sum) { return sum; }
};

#ifdef OPDOCK_X86_VECTORS
#undef OPDOCK_INTRINSIC
#if HWY_TARGET <= HWY_AVX3
#define OPDOCK_INTRINSIC(name) _mm512_##name
#elif HWY_TARGET == HWY_AVX2
#define OPDOCK_INTRINSIC(name) _mm256_##name
#else
#define OPDOCK_INTRINSIC(name) _mm_##name
#endif

// Or GCC reorders a tile's sums, and runs out of registers.
HWY_INLINE Words in_order(Words sum) {
  asm volatile("" : "+v"(sum.raw));
  return sum;
}

// For whole bytes, whose products pmaddubsw would saturate: they are widened to 16 bits.
struct WideningDot {
  using Left = int16_t;
  static constexpr bool kWidens = true;

  static HWY_INLINE Words swap_neighbours(Words words) { return hn::Shuffle2301(words); }
  // The even or the odd bytes.
  static HWY_INLINE Words widen(Words bytes, int64_t half) {
    return {OPDOCK_INTRINSIC(srai_epi16)(
        half == 0 ? OPDOCK_INTRINSIC(slli_epi16)(bytes.raw, 8) : bytes.raw, 8)};
  }
  static HWY_INLINE Words add(Words sum, Words left, Words right) {
    return in_order(sum + Words{OPDOCK_INTRINSIC(madd_epi16)(left.raw, right.raw)});
  }
  // Winograd's inner product, which trades multiplications for additions: (a + y) (b + x) is
  // a x + b y, plus a b and x y, which each belong to one factor alone.
  static HWY_INLINE Words add_crossed(Words sum, Words a, Words b, Words x, Words y) {
#if HWY_TARGET == HWY_AVX2
    // A tile takes every register, which GCC does not manage by itself.
    Words first;
    Words second;
    asm volatile("vpaddw %6, %3, %1\n vpaddw %5, %4, %2\n vpmaddwd %2, %1, %1\n vpaddd %1, %0, %0"
                 : "+x"(sum.raw), "=&x"(first.raw), "=&x"(second.raw)
                 : "x"(a.raw), "x"(b.raw), "x"(x.raw), "x"(y.raw));
    return sum;
#else
    return add(sum, {OPDOCK_INTRINSIC(add_epi16)(a.raw, y.raw)},
               {OPDOCK_INTRINSIC(add_epi16)(b.raw, x.raw)});
#endif
  }
};

// For one block of 4-bit weights, whose sums fit 16 bits.
struct NibbleDot {
  static HWY_INLINE Words start(Words unsigned_bytes, Words signed_bytes) {
    return in_order({OPDOCK_INTRINSIC(maddubs_epi16)(unsigned_bytes.raw, signed_bytes.raw)});
  }
  static HWY_INLINE Words add(Words sum, Words unsigned_bytes, Words signed_bytes) {
    return in_order({OPDOCK_INTRINSIC(add_epi16)(
        sum.raw, OPDOCK_INTRINSIC(maddubs_epi16)(unsigned_bytes.raw, signed_bytes.raw))});
  }
  static HWY_INLINE Words finish(Words sum) {
    return {OPDOCK_INTRINSIC(madd_epi16)(sum.raw, OPDOCK_INTRINSIC(set1_epi16)(1))};
  }
};

#if HWY_TARGET <= HWY_AVX2
#define OPDOCK_NATIVE_DOT
// VNNI. In assembly, as it is no part of these targets and a tile is compiled for its target.
struct NativeDot : PortableDot {
  static bool is_available() {
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
    constexpr bool kIsWide = HWY_TARGET <= HWY_AVX3;
    __get_cpuid_count(7, kIsWide ? 0 : 1, &eax, &ebx, &ecx, &edx);
    return (kIsWide ? ecx >> 11 & 1U : eax >> 4 & 1U) != 0;
  }
  static HWY_INLINE Words add(Words sum, Words unsigned_bytes, Words signed_bytes) {
#if HWY_TARGET <= HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(unsigned_bytes.raw), "v"(signed_bytes.raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0"
        : "+x"(sum.raw)
        : "x"(unsigned_bytes.raw), "x"(signed_bytes.raw));
#endif
    return sum;
  }
  static HWY_INLINE Words start(Words unsigned_bytes, Words signed_bytes) {
    return add(hn::Zero(kWordTag), unsigned_bytes, signed_bytes);
  }
};
#endif

// Products of numbers that fit 16 bits, of which the second has been through as_short_factor.
HWY_INLINE Words as_short_factor(Words x) { return x & hn::Set(kWordTag, 0xFFFF); }
HWY_INLINE Words multiply_shorts(Words x, Words factor) {
  return {OPDOCK_INTRINSIC(madd_epi16)(x.raw, factor.raw)};
}
#else
HWY_INLINE Words as_short_factor(Words x) { return x; }
HWY_INLINE Words multiply_shorts(Words x, Words factor) { return x * factor; }
#endif

#if HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON
#define OPDOCK_NATIVE_DOT
// Arm's dot product, whose factors are both signed. Weights of 4 bits are the same either way.
struct NativeDot : PortableDot {
  using Left = int8_t;

  static bool is_available() { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }
  static HWY_INLINE Words add(Words sum, Words first, Words second) {
    asm(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(first.raw), "w"(second.raw));
    return sum;
  }
  static HWY_INLINE Words start(Words first, Words second) {
    return add(hn::Zero(kWordTag), first, second);
  }
};
#endif

}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
