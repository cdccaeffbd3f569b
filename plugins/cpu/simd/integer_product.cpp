#include "simd/integer_product.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/integer_product.cpp"
#include <hwy/foreach_target.h>

#include "simd/channel_tiles-inl.hpp"
#include "simd/nibble_tiles-inl.hpp"
#include "simd/windowed_bytes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {
namespace {

void flip_signs(const std::byte* source, std::byte* target, int64_t count) {
  const Words flips = hn::Set(kWordTag, static_cast<int32_t>(0x80808080U));
  int64_t at = 0;
  for (; at + 4 * kLanes <= count; at += 4 * kLanes)
    hn::StoreU(load_words(source + at) ^ flips, kWordTag, reinterpret_cast<int32_t*>(target + at));
  for (; at < count; ++at) target[at] = source[at] ^ std::byte{0x80};
}

template <class Dot>
constexpr IntegerProductLoops kLoopsWith{std::is_signed_v<typename Dot::Left>,
                                         {0, 1, 2, 3},
                                         flip_signs,
                                         tile_words,
                                         multiply_bytes<Dot>,
                                         multiply_channels<typename Dot::Left>,
                                         round_left,
                                         multiply_blocks<Dot>,
                                         unpack_blocks};

const IntegerProductLoops& table() {
#ifdef OPDOCK_NATIVE_DOT
  static const bool is_native = NativeDot::is_available();
  if (is_native) return kLoopsWith<NativeDot>;
#endif
#ifdef OPDOCK_X86_VECTORS
  static constexpr IntegerProductLoops kWithoutVnni{false,
                                                    {0, 2, 1, 3},
                                                    flip_signs,
                                                    WindowedRows::words,
                                                    multiply_windowed,
                                                    multiply_channels<uint8_t>,
                                                    round_left,
                                                    multiply_blocks<NibbleDot>,
                                                    unpack_blocks};
  return kWithoutVnni;
#else
  return kLoopsWith<PortableDot>;
#endif
}

}  // namespace
}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdock::cpu {
HWY_EXPORT(table);
const IntegerProductLoops& integer_product_loops() { return HWY_DYNAMIC_DISPATCH(table)(); }
}  // namespace opdock::cpu
#endif
