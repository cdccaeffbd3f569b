// Adds rows by index where sum_bags does not serve: to integers, and along an inner axis.
#pragma once

#include "opdock/cuda/divider.hpp"
#include "opdock/cuda/ranges.hpp"
#include "segment/grouping.hpp"

namespace opdock::cuda {

// `terms` is [slabs, sorted.count, width], and `sums` is [slabs, rows, width].
template <class T>
__global__ void add_in_order_kernel(const T* terms, SortedIndices sorted, const int64_t* offsets,
                                    Divider rows, Divider width, int64_t count, T* sums) {
  for (const int64_t item : grid_range(count)) {
    const auto [line, column] = width.divide(item);
    const auto [slab, row] = rows.divide(line);
    std::conditional_t<std::is_floating_point_v<T>, double, T> sum = 0;
    for (int64_t at = offsets[row]; at < offsets[row + 1]; ++at) {
      sum += terms[(slab * sorted.count + sorted.positions[at]) * width.divisor() + column];
    }
    sums[item] = static_cast<T>(sum);
  }
}

// Each slice of `sums` on the axis becomes the sum of the slices of `terms` with that index. T is
// unsigned for integers, which wrap.
template <class T>
void add_in_order(const RunContext& c, const Tensor& terms, const SortedIndices& sorted,
                  const MutableTensor& sums, int axis) {
  launch(c, add_in_order_kernel<T>, blocks_for(c, sums.count()),
         static_cast<const T*>(address_of(terms)), sorted,
         offsets_of_values(c, sorted, sums.dim(axis)), Divider(sums.dim(axis)),
         Divider(sums.shape().count(axis + 1)), sums.count(), static_cast<T*>(address_of(sums)));
}

}  // namespace opdock::cuda
