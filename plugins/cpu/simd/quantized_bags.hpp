// Sums of rows that are stored in 8 or 4 bits a number, each with its own scale and bias.
#pragma once

#include <cstring>

#include "simd/segments.hpp"

namespace opdock::cpu {

// Caffe2's fused layouts. The numbers come first, the earlier of two in a byte's low bits. Then
// come the scale and the bias: float32 for 8 bits, and float16 for 4.
template <int Bits>
struct FusedRow {
  using Factor = std::conditional_t<Bits == 8, float, Half>;
  struct Factors {
    Factor scale;
    Factor bias;
  };
  static constexpr int64_t kPerByte = 8 / Bits;
  static constexpr int64_t kTrailer = sizeof(Factors);

  static int64_t bytes(int64_t width) { return width / kPerByte + kTrailer; }
  static Factors factors(const uint8_t* row, int64_t bytes) {
    Factors found;
    std::memcpy(static_cast<void*>(&found), row + bytes - kTrailer, kTrailer);
    return found;
  }
};

// As SegmentLoops::sum_bags. The width counts numbers, and `rows` is the table's.
void sum_quantized_bags(int bits, const Bags& bags, int64_t rows, int64_t begin, int64_t end,
                        float* sums);

}  // namespace opdock::cpu
