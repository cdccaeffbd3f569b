// The operators that only rewrites and expansions make.
#pragma once

#include "opdock/tensor.hpp"

namespace opdock::cpu {

inline constexpr const char* kElementwise = "cpu::Elementwise";
inline constexpr const char* kViewIfEqual = "cpu::ViewIfEqual";

// Products with constant weights. They have the same inputs, and end with a Program. Or else they
// have several parts, each with an output and with the inputs from kWeights to kProductBias.
inline constexpr const char* kFloatProduct = "cpu::FloatProduct";
inline constexpr const char* kBlockProduct = "cpu::BlockProduct";
inline constexpr const char* kIntegerProduct = "cpu::IntegerProduct";
inline constexpr const char* kIntegerConv = "cpu::IntegerConv";

// But for the convolution.
inline bool is_weighted_product(std::string_view type) {
  return type == kFloatProduct || type == kBlockProduct || type == kIntegerProduct;
}

enum ProductInput {
  kLeft,
  kWeights,
  kScale,
  kLeftZero,
  kWeightZero,
  kProductBias,
  kProductOperands
};

// For filters of rank 4: they are one group, or each has a channel to itself.
inline bool has_integer_kernel(const Tensor& filters, int64_t groups) {
  return filters.count() > 0 && (groups == 1 || (filters.dim(0) == groups && filters.dim(1) == 1));
}

constexpr int input_of(int part, ProductInput role) {
  return role + part * (kProductOperands - kWeights);
}

}  // namespace opdock::cpu
