// Looking rows up in tables, and the reverse: gathering gradients by the row that they belong to.
#pragma once

#include "opdock/kernel.hpp"
#include "simd/segments.hpp"

namespace opdock::cpu {

// Each row of a dense float32 or float16 tensor as a bag of its own.
Bags rows_of(const Tensor& dense);

// The same for the checked `indices` of a dense or row_sparse table.
Bags rows_of(const RunContext& c, const Tensor& table, const IndexList& indices);

// Where each bag starts, and the last one ends. Checks that the lengths add up to `entries`.
const int64_t* offsets_from_lengths(const RunContext& c, const Tensor& lengths, int64_t entries);

// The grain for `count` bags, which is not 0.
int64_t bags_per_piece(const Bags& bags, int64_t count);

// On all threads.
void sum_bags(const RunContext& c, const Bags& bags, int64_t count, float* sums);

// Indices sorted, in time and memory that follow their number and not their range.
struct Grouping {
  int64_t count;             // of distinct indices
  const int64_t* indices;    // ascending
  const int64_t* offsets;    // into `positions`
  const int64_t* positions;  // where each index stood, ascending for each
};

// The indices are in [0, bound).
Grouping group_indices(const RunContext& c, const IndexList& indices, int64_t bound);

// For each entry of `bag_count` bags, its share of the gradient `dy` of their sums. Of `forward`,
// only the offsets, the weights and is_mean count.
Bags entry_gradients(const RunContext& c, const Bags& forward, int64_t bag_count, const Bags& dy);

// A row_sparse tensor whose rows have not been summed yet.
struct PendingRows {
  IndexList indices;
  Bags rows;
};

// Adds up the `entries` that have the same index.
PendingRows merge_by_index(const RunContext& c, const Bags& entries, const IndexList& indices,
                           int64_t bound);

// Allocates a row_sparse output and fills it.
void write_rows(const RunContext& c, int output, const PendingRows& pending);

}  // namespace opdock::cpu
