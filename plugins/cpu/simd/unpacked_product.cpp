#include "simd/unpacked_product.hpp"

#include <array>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/unpacked_product.cpp"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {
namespace {

// A tile's sums, a row of B and one element of A must all fit the registers.
constexpr int64_t kUnpackedRows = 4;
constexpr int64_t kUnpackedVectors = 3;

template <class T>
struct Tiles {
  using D = hn::ScalableTag<T>;
  using Vector = hn::Vec<D>;
  static constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(D()));
  static constexpr int64_t kFloats = sizeof(T) == 8 ? 2 : 1;

  template <bool IsTail>
  static HWY_INLINE Vector read(const T* source, [[maybe_unused]] int64_t count) {
    if constexpr (IsTail) {
      return hn::BitCast(D(), load_first(reinterpret_cast<const float*>(source), count * kFloats));
    } else {
      return hn::LoadU(D(), source);
    }
  }

  static HWY_INLINE Vector add_product(Vector x, Vector y, Vector sum) {
    if constexpr (std::is_floating_point_v<T>) {
      return hn::MulAdd(x, y, sum);
    } else if constexpr (kWidth == 1) {
      return sum + hn::Set(D(), hn::GetLane(x) * hn::GetLane(y));
    } else {
      return sum + x * y;
    }
  }

  // A tail is one vector with `count` columns.
  template <int64_t Rows, int64_t Count, bool IsTail>
  static HWY_INLINE void tile(const UnpackedProduct<T>& p, int64_t row, int64_t column) {
    const int64_t count = p.columns - column;
    T* c = p.c + row * p.c_stride + column;
    Vector sums[Rows][Count];
#pragma GCC unroll 4
    for (int64_t r = 0; r < Rows; ++r) {
      const Vector start = hn::Set(D(), p.bias == nullptr ? 0 : p.bias[row + r]);
#pragma GCC unroll 4
      for (int64_t v = 0; v < Count; ++v)
        sums[r][v] = p.accumulate ? read<IsTail>(c + r * p.c_stride + v * kWidth, count) : start;
    }
    const T* a = p.a + row * p.a_row_stride;
    const T* b = p.b + column;
    for (int64_t k = 0; k < p.depth; ++k, a += p.a_depth_stride, b += p.b_stride) {
      Vector right[Count];
#pragma GCC unroll 4
      for (int64_t v = 0; v < Count; ++v) right[v] = read<IsTail>(b + v * kWidth, count);
#pragma GCC unroll 4
      for (int64_t r = 0; r < Rows; ++r) {
        const Vector left = hn::Set(D(), a[r * p.a_row_stride]);
#pragma GCC unroll 4
        for (int64_t v = 0; v < Count; ++v) sums[r][v] = add_product(left, right[v], sums[r][v]);
      }
    }
#pragma GCC unroll 4
    for (int64_t r = 0; r < Rows; ++r, c += p.c_stride) {
#pragma GCC unroll 4
      for (int64_t v = 0; v < Count; ++v) {
        if constexpr (IsTail) {
          store_first(hn::BitCast(kTag, sums[r][v]), reinterpret_cast<float*>(c), count * kFloats);
        } else {
          hn::StoreU(sums[r][v], D(), c + v * kWidth);
        }
      }
    }
  }

  template <int64_t Rows>
  static HWY_NOINLINE void sweep(const UnpackedProduct<T>& shared, int64_t row) {
    // A local copy, which the stores cannot alias.
    const UnpackedProduct<T> p = shared;
    int64_t column = 0;
    for (; column + kUnpackedVectors * kWidth <= p.columns; column += kUnpackedVectors * kWidth)
      tile<Rows, kUnpackedVectors, false>(p, row, column);
    for (; column + kWidth <= p.columns; column += kWidth) tile<Rows, 1, false>(p, row, column);
    if constexpr (kWidth > 1) {
      if (column < p.columns) tile<Rows, 1, true>(p, row, column);
    }
  }

  static HWY_INLINE T dot(const T* x, const T* y, int64_t count, T sum) {
    Vector sums[4] = {hn::Zero(D()), hn::Zero(D()), hn::Zero(D()), hn::Zero(D())};
    int64_t at = 0;
    for (; at + 4 * kWidth <= count; at += 4 * kWidth) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < 4; ++i)
        sums[i] = add_product(hn::LoadU(D(), x + at + i * kWidth),
                              hn::LoadU(D(), y + at + i * kWidth), sums[i]);
    }
    for (; at < count; ++at) sum += x[at] * y[at];
    const Vector lanes = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    if constexpr (std::is_integral_v<T>) {
      // GCC's reductions for AVX-512 add as signed numbers, which must not wrap.
      std::array<T, kWidth> terms;
      hn::StoreU(lanes, D(), terms.data());
      return std::accumulate(terms.begin(), terms.end(), sum);
    } else {
      return sum + hn::GetLane(hn::SumOfLanes(D(), lanes));
    }
  }

  static void dots(const UnpackedProduct<T>& p) {
    for (int64_t row = 0; row < p.rows; ++row) {
      T* c = p.c + row * p.c_stride;
      for (int64_t i = 0; i < p.columns; ++i) {
        c[i] = dot(p.a + row * p.a_row_stride, p.b + i * p.b_stride, p.depth,
                   p.accumulate ? c[i] : (p.bias == nullptr ? 0 : p.bias[row]));
      }
    }
  }

  static void multiply(const UnpackedProduct<T>& p) {
    if (p.is_b_transposed) return dots(p);
    int64_t row = 0;
    for (; p.rows - row >= kUnpackedRows; row += kUnpackedRows) sweep<kUnpackedRows>(p, row);
    if (p.rows - row == 3) sweep<3>(p, row);
    if (p.rows - row == 2) sweep<2>(p, row);
    if (p.rows - row == 1) sweep<1>(p, row);
  }
};

const UnpackedProductLoops& table() {
  static constexpr UnpackedProductLoops kLoops{Tiles<float>::multiply, Tiles<double>::multiply,
                                               Tiles<uint32_t>::multiply,
                                               Tiles<uint64_t>::multiply};
  return kLoops;
}

}  // namespace
}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdock::cpu {
HWY_EXPORT(table);
const UnpackedProductLoops& unpacked_product_loops() { return HWY_DYNAMIC_DISPATCH(table)(); }
}  // namespace opdock::cpu
#endif
