// Expansions for dtypes that an operator has no kernel for.
#pragma once

#include "opdock/expansion.hpp"
#include "opdock/standard/cast.hpp"

namespace opdock {

constexpr bool is_short_float(DType dtype) { return is_floating(dtype) && size_of(dtype) == 2; }

// The blob itself if it has that dtype.
inline const char* converted(const Expansion& e, const char* blob, DType dtype) {
  if (e.value(blob).dtype() == dtype) return blob;
  return e.compute("Cast", {blob}, {{"to", dtype}, {"implicit", 1}});
}

// A constant without axes.
[[gnu::noinline]] inline const char* scalar(const Expansion& e, double number, DType dtype) {
  const char* blob = nullptr;
  visit(dtype, [&]<class T>(T) {
    const T element = cast_element<T>(number);
    blob = e.constant(dtype, {}, &element);
  });
  return blob;
}

// Runs the node on inputs of the dtypes that `wider` gives, and rounds the results to the dtypes
// that its inference gives. False if there is no need, or nothing to convert.
[[gnu::noinline]] inline bool compute_wider(const Expansion& e, DType (*wider)(DType)) {
  if (e.has_kernel()) return false;
  const auto changes = [&](const char* blob) {
    const Tensor value = e.value(blob);
    return value.storage() == Storage::dense && wider(value.dtype()) != value.dtype();
  };
  Names inputs = e.inputs();
  if (std::ranges::none_of(inputs, changes)) return false;
  e.infer();
  for (const char*& blob : inputs) {
    if (changes(blob)) blob = converted(e, blob, wider(e.value(blob).dtype()));
  }
  const Names results = e.emit(e.abi()->type, inputs, e.output_count(), {}, true);
  for (int o = 0; o < e.output_count(); ++o)
    e.output(o, converted(e, results[o], e.value(e.output_name(o)).dtype()));
  return true;
}

constexpr DType wider_float(DType dtype) { return is_short_float(dtype) ? DType::float32 : dtype; }

// The dtype in which to run an operator's first version: a short float stays as it is only where
// the device has a kernel for it.
inline DType computing_dtype(const Expansion& e, const char* type, DType dtype) {
  return e.device() != "cpu" && is_short_float(dtype) && e.has_kernel(type, dtype)
             ? dtype
             : wider_float(dtype);
}
// Whether that version takes the node's first input as it is.
inline bool takes_as_it_is(const Expansion& e, const char* type) {
  const DType dtype = e.input(0).dtype();
  return dtype == DType::float32 ||
         (is_short_float(dtype) && computing_dtype(e, type, dtype) == dtype);
}

// Wrapping around commutes with these conversions.
constexpr DType wider_number(DType dtype) {
  if (dtype == DType::none || is_floating(dtype)) return wider_float(dtype);
  if (dtype == DType::uint32) return DType::int64;
  return size_of(dtype) < 4 ? DType::int32 : dtype;
}

// float16 and bfloat16 are computed in float32.
inline void widen_floats(const Expansion& e) { compute_wider(e, wider_float); }
// The same, and short integers and bools in int32, and uint32 in int64.
inline void widen_numbers(const Expansion& e) { compute_wider(e, wider_number); }
// For an operator whose only kernel is for float64.
inline void widen_to_float64(const Expansion& e) {
  compute_wider(e, [](DType dtype) { return is_floating(dtype) ? DType::float64 : dtype; });
}

}  // namespace opdock
