#include "compute/indices.hpp"

#include "simd/segments.hpp"

namespace opdock::cpu {

IndexRange range_of(const IndexList& indices) {
  IndexRange range;
  if (indices.count > 0) segment_loops().find_range(indices, &range.least, &range.most);
  return range;
}

int64_t count_up_to_largest(const IndexList& indices) {
  return std::clamp<int64_t>(range_of(indices).most, -1, INT64_MAX - 1) + 1;
}

IndexList checked_indices(const Tensor& tensor, int64_t end, const char* noun, int64_t least) {
  const IndexList indices = index_list(tensor);
  const IndexRange range = range_of(indices);
  if (range.least >= least && range.most < end) return indices;
  for (int64_t position = 0; position < indices.count; ++position) {
    require(indices[position] >= least && indices[position] < end, "the ", noun, " ",
            indices[position], " at position ", position, " is out of the range [", least, ", ",
            end, ")");
  }
  return indices;
}

}  // namespace opdock::cpu
