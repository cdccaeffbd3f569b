// Loops over rows that indices choose. The indices have been checked.
#pragma once

#include "opdock/half.hpp"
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

// Weighted sums of a table's rows. Bag b has the entries from offsets[b] up to offsets[b + 1].
struct Bags {
  const void* table = nullptr;
  bool is_half = false;
  int64_t width = 0;
  IndexList indices;                 // each entry's row; without data, entry i is row i
  const int64_t* offsets = nullptr;  // null: bag i is entry i
  const float* weights = nullptr;    // for each entry; null: 1
  bool is_mean = false;

  int64_t start(int64_t bag) const { return offsets == nullptr ? bag : offsets[bag]; }
  int64_t row(int64_t entry) const { return indices.data == nullptr ? entry : indices[entry]; }
};

struct SegmentLoops {
  // Of a list that is not empty, and that need not have been checked.
  void (*find_range)(const IndexList& indices, int64_t* least, int64_t* most);
  // Adds each of the rows in [begin, end) to the row of `sums` that its id names.
  void (*scatter_add)(const Scatter& scatter, int64_t begin, int64_t end);
  // Writes a row for each bag in [begin, end), summed in float32 and in the entries' order.
  void (*sum_bags)(const Bags& bags, int64_t begin, int64_t end, float* sums);
  void (*widen)(const Half* source, float* target, int64_t count);
  void (*narrow)(const float* source, Half* target, int64_t count);
};

const SegmentLoops& segment_loops();

}  // namespace opdock::cpu
