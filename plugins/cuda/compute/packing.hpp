// Choosing between a kernel's version for whole packs and the one for single elements.
#pragma once

#include "opdock/cuda/memory.hpp"
#include "opdock/cuda/numbers.hpp"
#include "opdock/cuda/pack.hpp"

namespace opdock::cuda {

template <class T, int Width>
struct Access {};

// Calls visitor(Access<T, Width>) for one of kFloats. The width is that of a pack if packs
// divide `length`, and all the addresses are aligned; otherwise it is 1.
template <class Visitor>
void visit_access(DType dtype, int64_t length, std::initializer_list<const void*> addresses,
                  const Visitor& visitor) {
  bool has_packs = length * size_of(dtype) % kPackBytes == 0;
  for (const void* address : addresses) {
    has_packs = has_packs && can_pack<kPackBytes>(static_cast<const char*>(address));
  }
  visit_floats(dtype, [&]<class T>(T) {
    if (has_packs) return visitor(Access<T, kPackWidth<T>>{});
    visitor(Access<T, 1>{});
  });
}

}  // namespace opdock::cuda
