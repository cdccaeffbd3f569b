// Searches for the largest values. NaN is the largest, and of equal values the first wins.
#pragma once

#include <cstdint>

namespace opdock::cpu {

inline constexpr int64_t kMostSearchedColumns = 512;

// Lines this short are searched side by side, so many at a time.
inline constexpr int64_t kShortLine = 32;
inline constexpr int64_t kLinesAbreast = 64;

// Memory for a search of `count` values: each array has room for count + kSelectionSlack.
inline constexpr int64_t kSelectionSlack = 64;
struct Candidates {
  int32_t* keys;  // twice that
  int64_t* positions;
  int64_t* order;
};

struct SelectionLoops {
  // For each of up to kMostSearchedColumns columns, the row of its largest value.
  void (*find_in_columns)(const float* x, int64_t stride, int64_t rows, int64_t columns,
                          int64_t* found);
  // Leaves the positions of the k largest values, falling, at the start of `order`. k is from 1 to
  // `count`.
  void (*find_top)(const float* x, int64_t count, int64_t k, const Candidates& memory);
  // The same for the first `lines` columns of x. Both matrices have kLinesAbreast columns; x has
  // `count` rows, which are up to kShortLine, and `order` has k.
  void (*find_top_abreast)(const float* x, int64_t lines, int64_t count, int64_t k, int32_t* order);
};

const SelectionLoops& selection_loops();

}  // namespace opdock::cpu
