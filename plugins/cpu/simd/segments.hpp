// Loops over rows that indices choose. The indices have been checked.
#pragma once

#include "simd/index_list.hpp"

namespace opdock::cpu {

struct Scatter {
  const float* rows;
  IndexList ids;
  int64_t width;
  float* sums;
  int64_t first_id;  // rows with an id outside [first_id, end_id) are left to other threads
  int64_t end_id;
};

struct SegmentLoops {
  // Of a list that is not empty, and that need not have been checked.
  void (*find_range)(const IndexList& indices, int64_t* least, int64_t* most);
  // Adds each of the rows in [begin, end) to the row of `sums` that its id names.
  void (*scatter_add)(const Scatter& scatter, int64_t begin, int64_t end);
};

const SegmentLoops& segment_loops();

}  // namespace opdock::cpu
