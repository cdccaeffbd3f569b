// Loops over rows that indices choose. The indices have been checked.
#pragma once

#include "opdock/half.hpp"
#include "simd/index_list.hpp"

namespace opdock::cpu {

// A float32 sum of this many terms errs by at most 2^-13 of its terms' magnitudes. Longer sums are
// made of such sums.
inline constexpr int64_t kLongestSum = 2048;

// Takes in the sums that have reached kLongestSum rows, so that they can start anew.
struct Carries {
  uint16_t* counts = nullptr;  // of the rows in each sum; null if none can grow that long
  float* rows = nullptr;
  int64_t* ids = nullptr;
};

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
  // Adds each of the rows in [begin, end) to the row of `sums` that its id names. Returns the
  // number of carries, which may overwrite the rows and ids that have been read.
  int64_t (*scatter_add)(const Scatter& scatter, int64_t begin, int64_t end,
                         const Carries& carries);
  // Writes a row for each bag in [begin, end), summed in the entries' order.
  void (*sum_bags)(const Bags& bags, int64_t begin, int64_t end, float* sums);
  void (*widen)(const Half* source, float* target, int64_t count);
  void (*narrow)(const float* source, Half* target, int64_t count);
};

const SegmentLoops& segment_loops();

}  // namespace opdock::cpu
