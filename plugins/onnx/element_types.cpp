#include "element_types.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace opdock::onnx {
namespace {

constexpr ElementType kElementTypes[] = {{1, DType::float32},
                                         {2, DType::uint8},
                                         {3, DType::int8},
                                         {4, DType::uint16},
                                         {5, DType::int16},
                                         {6, DType::int32},
                                         {7, DType::int64},
                                         {8, DType::none},
                                         {9, DType::boolean},
                                         {10, DType::float16},
                                         {11, DType::float64},
                                         {12, DType::uint32},
                                         {13, DType::uint64},
                                         {16, DType::bfloat16},
                                         {17, DType::float32, "float8e4m3fn", 8, 3, 7},
                                         {18, DType::float32, "float8e4m3fnuz", 8, 3, 8},
                                         {19, DType::float32, "float8e5m2", 8, 2, 15},
                                         {20, DType::float32, "float8e5m2fnuz", 8, 2, 16},
                                         {21, DType::uint8, "uint4", 4},
                                         {22, DType::int8, "int4", 4},
                                         {23, DType::float32, "float4e2m1", 4, 1, 1},
                                         {24, DType::float32, "float8e8m0", 8, 0, 127},
                                         {25, DType::uint8, "uint2", 2},
                                         {26, DType::int8, "int2", 2},
                                         {27, DType::float32, "float6e2m3", 6, 3, 1},
                                         {28, DType::float32, "float6e3m2", 6, 2, 3}};

}  // namespace

float ElementType::decode(uint32_t code) const {
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  const uint32_t sign = 1U << (bits - 1);
  if (held != DType::float32)
    return static_cast<float>(code) -
           (held == DType::int8 && code >= sign ? 2 * static_cast<float>(sign) : 0);
  if (fraction_bits == 0)
    return code == 0xFF ? kNan : std::ldexp(1.0F, static_cast<int>(code) - bias);
  const std::string_view format = name;
  const uint32_t size = code & (sign - 1);
  if (format.ends_with("uz") ? code == sign : (format.ends_with("fn") && size == sign - 1))
    return kNan;
  const auto exponent = static_cast<int>(size >> fraction_bits);
  const uint32_t fraction = size & ((1U << fraction_bits) - 1);
  float value = std::ldexp(static_cast<float>(fraction + (exponent > 0 ? 1U << fraction_bits : 0)),
                           std::max(exponent, 1) - bias - fraction_bits);
  if (format == "float8e5m2" && exponent == 31)
    value = fraction == 0 ? std::numeric_limits<float>::infinity() : kNan;
  return code >= sign ? -value : value;
}

const ElementType& element_type(int64_t number) {
  const auto* found = std::ranges::find(kElementTypes, number, &ElementType::number);
  require(number != 14 && number != 15, "complex numbers are not supported");
  require(found != std::end(kElementTypes), "the element type ", number, " is unknown");
  return *found;
}

}  // namespace opdock::onnx
