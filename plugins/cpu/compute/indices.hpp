// Checking indices before any is used.
#pragma once

#include "opdock/tensor.hpp"
#include "simd/index_list.hpp"

namespace opdock::cpu {

inline IndexList index_list(const Tensor& tensor) {
  const bool is_wide = tensor.dtype() == DType::int64;
  return {is_wide ? static_cast<const void*>(tensor.data<int64_t>()) : tensor.data<int32_t>(),
          is_wide, tensor.count()};
}

struct IndexRange {
  int64_t least = INT64_MAX;
  int64_t most = INT64_MIN;
};

IndexRange range_of(const IndexList& indices);

// One more than the largest, and at least 0.
int64_t count_up_to_largest(const IndexList& indices);

// Fails with the first value outside [least, end), calling it a `noun` such as "label".
IndexList checked_indices(const Tensor& tensor, int64_t end, const char* noun, int64_t least = 0);

}  // namespace opdock::cpu
