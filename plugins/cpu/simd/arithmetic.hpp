// Arithmetic on whole arrays. x, y and so on are the inputs in order; a to d are the scalars.
#pragma once

#include "simd/map.hpp"

namespace opdock::cpu {

// One operation, for each way in which its operands can be broadcast.
struct BinaryLoops {
  ScalarLoop both;          // x op y
  ScalarLoop scalar_right;  // x op a
  ScalarLoop scalar_left;   // a op x
};

struct ArithmeticLoops {
  void (*fill)(float value, float* target, int64_t count);
  // Of at least 64 bytes. On AMD's processors memcpy is ten times slower at some alignments.
  void (*copy)(const void* source, void* target, int64_t size);
  // Likewise at least 64 bytes, from a pattern that repeats every 1, 2, 4 or 8 of them.
  void (*repeat)(uint64_t pattern, int64_t period, void* target, int64_t size);
  BinaryLoops add, subtract, multiply, divide;
  ScalarLoop maximum, minimum;  // NaN wins
  ScalarLoop weighted_sum;      // a x + b y
  ScalarLoop where_equal;       // z where x == y, else 0
  ScalarLoop centred_product;   // x + y (z - w)
  // (x - mean) scale + shift, with those three as the next inputs, or as a, b and c
  ScalarLoop normalise, normalise_by_scalars;
  // (x - mean) scale + shift + factor y; likewise, with y second and the factor last
  ScalarLoop normalise_and_add, normalise_and_add_by_scalars;
};

const ArithmeticLoops& arithmetic_loops();

}  // namespace opdock::cpu
