// Element types and storage types.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

#include "opdock/abi/value.h"
#include "opdock/error.hpp"
#include "opdock/half.hpp"

namespace opdock {

enum class DType : opd_dtype {
  none = OPD_DTYPE_NONE,
  int8 = OPD_INT8,
  int16 = OPD_INT16,
  int32 = OPD_INT32,
  int64 = OPD_INT64,
  uint8 = OPD_UINT8,
  uint16 = OPD_UINT16,
  float16 = OPD_FLOAT16,
  float32 = OPD_FLOAT32,
  float64 = OPD_FLOAT64,
  boolean = OPD_BOOL,
  uint32 = OPD_UINT32,
  uint64 = OPD_UINT64,
  bfloat16 = OPD_BFLOAT16,
};

struct DTypeFacts {
  DType dtype;
  std::string_view name;
  int netdef_number;  // TensorProto.DataType
};

inline constexpr DTypeFacts kDTypes[] = {
    {DType::float32, "float32", 1},    {DType::int32, "int32", 2},
    {DType::boolean, "bool", 5},       {DType::uint8, "uint8", 6},
    {DType::int8, "int8", 7},          {DType::uint16, "uint16", 8},
    {DType::int16, "int16", 9},        {DType::int64, "int64", 10},
    {DType::float16, "float16", 12},   {DType::float64, "float64", 13},
    {DType::uint32, "uint32", 101},    {DType::uint64, "uint64", 102},
    {DType::bfloat16, "bfloat16", 103}};

constexpr int64_t size_of(DType dtype) { return static_cast<int64_t>(dtype) / 256 / 8; }

constexpr bool is_floating(DType dtype) {
  return static_cast<int>(dtype) % 256 == 2 || dtype == DType::bfloat16;
}
constexpr bool is_unsigned(DType dtype) { return static_cast<int>(dtype) % 256 == 1; }

constexpr std::string_view name_of(DType dtype) {
  for (const DTypeFacts& facts : kDTypes) {
    if (facts.dtype == dtype) return facts.name;
  }
  return "no dtype";
}

constexpr int netdef_number(DType dtype) {
  for (const DTypeFacts& facts : kDTypes) {
    if (facts.dtype == dtype) return facts.netdef_number;
  }
  return 0;
}

constexpr std::optional<DType> dtype_named(std::string_view name) {
  for (const DTypeFacts& facts : kDTypes) {
    if (facts.name == name) return facts.dtype;
  }
  return std::nullopt;
}

inline void append_to(std::string& text, DType dtype) { text += name_of(dtype); }

template <class T>
inline constexpr DType kDTypeOf = DType::none;
template <>
inline constexpr DType kDTypeOf<int8_t> = DType::int8;
template <>
inline constexpr DType kDTypeOf<int16_t> = DType::int16;
template <>
inline constexpr DType kDTypeOf<int32_t> = DType::int32;
template <>
inline constexpr DType kDTypeOf<int64_t> = DType::int64;
template <>
inline constexpr DType kDTypeOf<uint8_t> = DType::uint8;
template <>
inline constexpr DType kDTypeOf<uint16_t> = DType::uint16;
template <>
inline constexpr DType kDTypeOf<Half> = DType::float16;
template <>
inline constexpr DType kDTypeOf<float> = DType::float32;
template <>
inline constexpr DType kDTypeOf<double> = DType::float64;
template <>
inline constexpr DType kDTypeOf<bool> = DType::boolean;
template <>
inline constexpr DType kDTypeOf<uint32_t> = DType::uint32;
template <>
inline constexpr DType kDTypeOf<uint64_t> = DType::uint64;
template <>
inline constexpr DType kDTypeOf<BFloat16> = DType::bfloat16;

// Calls `visitor` with a zero of the C++ type, among Types, that `dtype` stands for.
template <class... Types, class Visitor>
void visit_among(DType dtype, Visitor&& visitor) {
  const bool found = ((dtype == kDTypeOf<Types> && (visitor(Types{}), true)) || ...);
  require(found, dtype, " is not supported here");
}

template <class Visitor>
void visit(DType dtype, Visitor&& visitor) {
  visit_among<float, double, Half, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, bool,
              uint32_t, uint64_t, BFloat16>(dtype, visitor);
}

enum class Storage : opd_storage { dense = OPD_DENSE, row_sparse = OPD_ROW_SPARSE, csr = OPD_CSR };

constexpr std::string_view name_of(Storage storage) {
  if (storage == Storage::dense) return "dense";
  return storage == Storage::row_sparse ? "row_sparse" : "csr";
}

// "default" is MXNet's word for dense.
inline Storage storage_named(std::string_view name) {
  for (const Storage storage : {Storage::dense, Storage::row_sparse, Storage::csr}) {
    if (name == name_of(storage)) return storage;
  }
  require(name == "default", "'", name, "' is no storage type: use dense, row_sparse or csr");
  return Storage::dense;
}

inline void append_to(std::string& text, Storage storage) { text += name_of(storage); }

}  // namespace opdock
