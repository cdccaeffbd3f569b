// Lists of tensors, and optional values, as objects.
#pragma once

#include <memory>
#include <vector>

#include "opdock/tensor.hpp"

namespace opdock::cpu {

// Both types are a Sequence. To inference, their dtype is that of their tensors, and their shape
// is one of ones, of those tensors' rank, or else one of the two below.
inline constexpr const char* kSequenceType = "Sequence";
inline constexpr const char* kOptionalType = "OptionalTensor";
inline const Shape kNoRankYet{0};
inline const Shape kMixedRanks{0, 0};

struct Sequence {
  struct Element {
    Shape shape;
    std::vector<std::byte> bytes;
  };

  std::vector<std::shared_ptr<const Element>> elements;
  bool is_none = false;  // an optional without a value
};

// The shape of a sequence that may hold what either of two does.
inline Shape either_rank(const Shape& a, const Shape& b) {
  if (a == kNoRankYet || b == kNoRankYet) return a == kNoRankYet ? b : a;
  return a == b ? a : kMixedRanks;
}

}  // namespace opdock::cpu
