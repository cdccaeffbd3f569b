// What the operators that gather and scatter by coordinates share.
#pragma once

#include "opdock/definition.hpp"
#include "opdock/standard/backward.hpp"
#include "opdock/standard/scatter.hpp"

namespace opdock::cpu {

// A negative index counts from the end.
inline int64_t wrapped_index(int64_t index, int64_t size) {
  if (index < -size || index >= size) fail(bad_coordinate_message(index, size));
  return index < 0 ? index + size : index;
}

// Writes `count` updates into a tensor, or combines them with what it holds.
using UpdateLoop = void (*)(const std::byte* updates, std::byte* target, int64_t count);

UpdateLoop update_loop(const Node& scatter, DType dtype);

// The slots, the attribute `reduction` and the expansion of a scatter.
void declare_scatter(Definition& definition);
// `gather` is the operator that reads the places to which the scatter writes.
void differentiate_scatter(const Backward& b, const char* gather);

}  // namespace opdock::cpu
