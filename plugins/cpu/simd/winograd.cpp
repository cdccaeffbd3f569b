#include "simd/winograd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/winograd.cpp"
#include <hwy/foreach_target.h>

#include "simd/fused_activation-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {
namespace {

// Along one axis. The interpolation points are 0, 1, -1, for the larger tile 2 and -2, and
// infinity.
HWY_INLINE Vectors<4> spread(const Vectors<4>& in) {
  const V* d = in.of;
  return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
}

HWY_INLINE Vectors<6> spread(const Vectors<6>& in) {
  const V* d = in.of;
  const V four = splat(4);
  const V five = splat(5);
  const V even1 = hn::NegMulAdd(four, d[2], d[4]);
  const V odd1 = hn::NegMulAdd(four, d[1], d[3]);
  const V even2 = d[4] - d[2];
  const V odd2 = d[3] - d[1];
  return {hn::MulAdd(four, d[0], hn::NegMulAdd(five, d[2], d[4])),
          even1 + odd1,
          even1 - odd1,
          hn::MulAdd(splat(2), odd2, even2),
          hn::NegMulAdd(splat(2), odd2, even2),
          hn::MulAdd(four, d[1], hn::NegMulAdd(five, d[3], d[5]))};
}

HWY_INLINE Vectors<2> collect(const Vectors<4>& in) {
  const V* m = in.of;
  return {m[0] + m[1] + m[2], m[1] - m[2] - m[3]};
}

HWY_INLINE Vectors<4> collect(const Vectors<6>& in) {
  const V* m = in.of;
  const V even1 = m[1] + m[2];
  const V odd1 = m[1] - m[2];
  const V even2 = m[3] + m[4];
  const V odd2 = m[3] - m[4];
  return {m[0] + even1 + even2, hn::MulAdd(splat(2), odd2, odd1),
          hn::MulAdd(splat(4), even2, even1), hn::MulAdd(splat(8), odd2, odd1 + m[5])};
}

template <size_t Side, bool IsTail>
HWY_INLINE void transform_input_vector(const float* const* pixels, int64_t channel,
                                       Lanes<IsTail> lanes, float* planes, int64_t stride) {
  Vectors<Side> columns[Side]{};
  for (size_t x = 0; x < Side; ++x) {
    Vectors<Side> column{};
#pragma GCC unroll 6
    for (size_t y = 0; y < Side; ++y) column.of[y] = lanes.read(pixels[y * Side + x] + channel);
    columns[x] = spread(column);
  }
  for (size_t y = 0; y < Side; ++y) {
    Vectors<Side> row{};
#pragma GCC unroll 6
    for (size_t x = 0; x < Side; ++x) row.of[x] = columns[x].of[y];
    row = spread(row);
#pragma GCC unroll 6
    for (size_t x = 0; x < Side; ++x, planes += stride) lanes.write(row.of[x], planes + channel);
  }
}

template <size_t Side>
void transform_input(const float* const* pixels, int64_t channels, float* planes, int64_t stride) {
  for_each_vector(channels, [&](int64_t channel, auto lanes) HWY_ATTR {
    transform_input_vector<Side>(pixels, channel, lanes, planes, stride);
  });
}

// Leaves the results in the first planes, row by row, and tells whether they can be trusted.
template <size_t Side, bool IsTail>
HWY_INLINE bool transform_output_vector(float* planes, int64_t stride, const WinogradOutput& out,
                                        int64_t channel, Lanes<IsTail> lanes) {
  constexpr auto kTile = static_cast<int64_t>(Side - 2);
  // Of the norm of a filter's sums. By chance, one result in a thousand is smaller.
  constexpr float kLeastShare = 1.0F / 4096;
  planes += channel;
  Vectors<Side - 2> columns[Side]{};
  for (size_t x = 0; x < Side; ++x) {
    Vectors<Side> column{};
#pragma GCC unroll 6
    for (size_t y = 0; y < Side; ++y)
      column.of[y] = lanes.read(planes + static_cast<int64_t>(y * Side + x) * stride);
    columns[x] = collect(column);
  }
  const V factor = lanes.read(out.factors + channel);
  const V bias = lanes.read(out.bias + channel);
  V squares = zeros();
  // The smallest results, in order.
  V least = splat(std::numeric_limits<float>::max());
  V second = least;
  V third = least;
  for (int64_t y = 0; y < kTile; ++y) {
    Vectors<Side> row{};
#pragma GCC unroll 6
    for (size_t x = 0; x < Side; ++x) row.of[x] = columns[x].of[y];
    const Vectors<Side - 2> sums = collect(row);
#pragma GCC unroll 4
    for (int64_t x = 0; x < kTile; ++x) {
      // Sums beyond the image's edge spread their errors like the others.
      squares = hn::MulAdd(sums.of[x], sums.of[x], squares);
      if (y >= out.rows || x >= out.columns) continue;
      const V result = hn::MulAdd(sums.of[x], factor, bias);
      lanes.write(result, planes + (y * kTile + x) * stride);
      const V size = hn::Abs(result);
      third = hn::Min(third, hn::Max(second, size));
      second = hn::Min(second, hn::Max(least, size));
      least = hn::Min(least, size);
    }
  }
  const V limit = hn::Sqrt(squares) * hn::Abs(factor) * splat(kLeastShare);
  return hn::AllFalse(kTag, (kTile == 2 ? second : third) < limit);
}

template <size_t Side>
bool transform_output(float* planes, int64_t stride, const WinogradOutput& given) {
  constexpr auto kTile = static_cast<int64_t>(Side - 2);
  const WinogradOutput out = given;  // which the stores cannot alias
  bool is_trusted = true;
  for_each_vector(out.channels, [&](int64_t channel, auto lanes) HWY_ATTR {
    is_trusted &= transform_output_vector<Side>(planes, stride, out, channel, lanes);
  });
  if (!is_trusted) return false;
  for_each_vector(out.channels, [&](int64_t channel, auto lanes) HWY_ATTR {
    const Activator activate(out.activation, channel, lanes);
    for (int64_t y = 0; y < out.rows; ++y) {
#pragma GCC unroll 4
      for (int64_t x = 0; x < kTile; ++x) {
        if (x >= out.columns) break;
        const int64_t at = y * out.row_stride + x * out.pixel_stride + channel;
        const V result = lanes.read(planes + (y * kTile + x) * stride + channel);
        lanes.write(activate(out.addend == nullptr ? result : result + lanes.read(out.addend + at)),
                    out.y + at);
      }
    }
  });
  return true;
}

template <int64_t Pixels>
HWY_INLINE void measure_pixels(const float* x, const float* scales, int64_t channels,
                               float* energies) {
  V sums[Pixels];
#pragma GCC unroll 4
  for (V& sum : sums) sum = zeros();
  for_each_vector(channels, [&](int64_t channel, auto lanes) HWY_ATTR {
    const V scale = lanes.read(scales + channel);
#pragma GCC unroll 4
    for (int64_t p = 0; p < Pixels; ++p) {
      const V scaled = lanes.read(x + p * channels + channel) * scale;
      sums[p] = hn::MulAdd(scaled, scaled, sums[p]);
    }
  });
#pragma GCC unroll 4
  for (int64_t p = 0; p < Pixels; ++p) energies[p] = total(sums[p]);
}

void measure(const float* x, const float* scales, int64_t pixels, int64_t channels,
             float* energies) {
  int64_t p = 0;
  for (; p + 4 <= pixels; p += 4)
    measure_pixels<4>(x + p * channels, scales, channels, energies + p);
  for (; p < pixels; ++p) measure_pixels<1>(x + p * channels, scales, channels, energies + p);
}

const WinogradLoops& table(int tile_side) {
  static constexpr WinogradLoops kSmall{transform_input<4>, transform_output<4>, measure};
  static constexpr WinogradLoops kLarge{transform_input<6>, transform_output<6>, measure};
  return tile_side == 2 ? kSmall : kLarge;
}

}  // namespace
}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdock::cpu {
HWY_EXPORT(table);
const WinogradLoops& winograd_loops(int tile_side) {
  return HWY_DYNAMIC_DISPATCH(table)(tile_side);
}
}  // namespace opdock::cpu
#endif
