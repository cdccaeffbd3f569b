// The operators that only rewrites and expansions make.
#pragma once

namespace opdock::cpu {

inline constexpr const char* kElementwise = "cpu::Elementwise";
inline constexpr const char* kViewIfEqual = "cpu::ViewIfEqual";

// Products with constant weights. They have the same inputs, and end with a Program.
inline constexpr const char* kFloatProduct = "cpu::FloatProduct";
inline constexpr const char* kBlockProduct = "cpu::BlockProduct";
inline constexpr const char* kIntegerProduct = "cpu::IntegerProduct";
inline constexpr const char* kIntegerConv = "cpu::IntegerConv";

enum ProductInput {
  kLeft,
  kWeights,
  kScale,
  kLeftZero,
  kWeightZero,
  kProductBias,
  kProductOperands
};

}  // namespace opdock::cpu
