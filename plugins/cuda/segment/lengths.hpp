// Bags that are given by their lengths.
#pragma once

#include "segment/bags.hpp"

namespace opdock::cuda {

// Where each bag starts, and the last one ends. It fails the run, without waiting, unless the
// lengths add up to `entries`; even then the offsets ascend and stay within the entries.
const int64_t* offsets_from_lengths(const RunContext& c, const Tensor& lengths, int64_t entries);

// The same for up to kMostTables tables.
struct BagLengths {
  IndexList lengths;
  int64_t entries;
  const int64_t* offsets = nullptr;  // the result
};
void find_offsets(const RunContext& c, std::span<BagLengths> list);

// For each entry, its share of the gradient `dy` of the bags' sums. Of `forward`, only the offsets,
// the weights, is_mean and entry_count count.
Bags entry_gradients(const RunContext& c, const Bags& forward, const Tensor& dy);

}  // namespace opdock::cuda
