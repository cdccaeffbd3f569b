// ONNX's element types. Those that opdock has no dtype for are held in a wider one.
#pragma once

#include "opdock/dtype.hpp"

namespace opdock::onnx {

struct ElementType {
  int32_t number;
  DType held;  // none for strings
  // The rest is for the short types.
  const char* name = nullptr;
  int bits = 0;
  int fraction_bits = 0;
  int bias = 0;

  bool is_short() const { return bits > 0; }
  bool is_short_float() const { return is_short() && held == DType::float32; }
  // For Cast.
  std::string_view held_name() const { return held == DType::none ? "string" : name_of(held); }
  // The value of a short type's bits.
  float decode(uint32_t code) const;
};

inline constexpr int32_t kFloatType = 1;

// Throws for one that is unknown or complex.
const ElementType& element_type(int64_t number);

}  // namespace opdock::onnx
