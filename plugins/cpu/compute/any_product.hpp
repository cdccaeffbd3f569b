// Matrix products in float32, float64, and integers of 32 and 64 bits.
#pragma once

#include <type_traits>

#include "compute/gemm.hpp"
#include "compute/parallel.hpp"
#include "opdock/standard/elementwise.hpp"

namespace opdock::cpu {

// For double, uint32_t and uint64_t.
template <class T>
void multiply_unpacked(const RunContext& c, GemmRoom& room, const MatrixOf<T>& a,
                       const MatrixOf<T>& b, T* result);

// The result is row-major. Integers wrap around.
template <class T>
void multiply_any(const RunContext& c, GemmRoom& room, const MatrixOf<T>& a, const MatrixOf<T>& b,
                  T* result) {
  if constexpr (std::is_same_v<T, float>) {
    gemm(c, {a, b, result}, &room);
  } else if constexpr (std::is_integral_v<T>) {
    using Word = std::make_unsigned_t<T>;
    const auto as_words = [](const MatrixOf<T>& m) {
      return MatrixOf<Word>{reinterpret_cast<const Word*>(m.data), m.rows, m.columns, m.stride,
                            m.is_transposed};
    };
    multiply_unpacked(c, room, as_words(a), as_words(b), reinterpret_cast<Word*>(result));
  } else {
    multiply_unpacked(c, room, a, b, result);
  }
}

}  // namespace opdock::cpu
