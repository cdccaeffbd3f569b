// The embedding bags of several tables, in a few launches for all.
#pragma once

#include "opdock/cuda/registry.hpp"

namespace opdock::cuda {

struct TableLookup {
  int64_t rows;  // of the table
  Tensor indices;
  Tensor lengths;
};

// One table's entries, ordered by row and then as they came.
struct SortedEntries {
  const int64_t* rows;  // each plus `row_base`
  int64_t row_base;
  const int64_t* bags;
  const int64_t* offsets;
};

// For up to kMostTables tables, which one sort serves. It fails the run, without waiting, for a bad
// index or length.
std::vector<SortedEntries> sort_entries(const RunContext& c, std::span<const TableLookup> lookups);

}  // namespace opdock::cuda
