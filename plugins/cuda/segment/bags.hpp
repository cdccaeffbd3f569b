// Weighted sums of a table's rows: lookups, segment reductions, and the gradients of both.
#pragma once

#include <span>

#include "opdock/cuda/indices.hpp"
#include "opdock/kernel_entry.hpp"
#include "segment/grouping.hpp"

namespace opdock::cuda {

inline constexpr DTypes kTableFloats = kFloat32 | kFloat16;

// Bag b has the entries from offsets[b] up to offsets[b + 1].
struct Bags {
  const void* table = nullptr;
  int64_t row_count = 0;  // any other row counts as zeros, so unchecked indices are safe
  int64_t width = 0;
  bool is_half = false;
  bool is_mean = false;
  IndexList indices{};               // each entry's row; without data, entry i is row i
  const float* weights = nullptr;    // for each entry; null: 1
  const int64_t* order = nullptr;    // the entry that stands at each place; null: as they come
  const int64_t* offsets = nullptr;  // ascending, and at most entry_count; null: bag i is entry i
  int64_t entry_count = 0;
};

// Each row of a dense float32 or float16 tensor as a bag of its own.
Bags rows_of(const Tensor& dense);

// The same for the rows that `indices` name in a dense or row_sparse table.
Bags rows_of(const RunContext& c, const Tensor& table, const IndexList& indices);

// Writes a float32 row for each bag. The order of the additions depends on the offsets alone.
struct BagSums {
  Bags bags;
  int64_t count;
  float* sums;
};
// For up to kMostTables tables of one dtype.
void sum_bags(const RunContext& c, std::span<const BagSums> tables);
inline void sum_bags(const RunContext& c, const Bags& bags, int64_t count, float* sums) {
  const BagSums one{bags, count, sums};
  sum_bags(c, {&one, 1});
}

// A bag for each index in [0, end), of the `entries` that have it.
Bags group_by_index(const RunContext& c, Bags entries, const SortedIndices& sorted, int64_t end);

// Allocates a row_sparse output, with the sums of the `entries` that have the same index. It waits.
void write_merged_rows(const RunContext& c, int output, Bags entries, const SortedIndices& sorted);

}  // namespace opdock::cuda
