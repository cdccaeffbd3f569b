// Elements that are only moved, whatever their dtype.
#pragma once

#include "opdock/tensor.hpp"

namespace opdock::cpu {

// Calls visit(zero) with the unsigned type of that many bytes.
template <class Visit>
void with_word_of(int64_t size, const Visit& visit) {
  if (size == 1) return visit(uint8_t{});
  if (size == 2) return visit(uint16_t{});
  size == 4 ? visit(uint32_t{}) : visit(uint64_t{});
}

template <class Word>
const Word* words(const Tensor& tensor) {
  return reinterpret_cast<const Word*>(tensor.bytes());
}
template <class Word>
Word* words(const MutableTensor& tensor) {
  return reinterpret_cast<Word*>(tensor.bytes());
}

}  // namespace opdock::cpu
