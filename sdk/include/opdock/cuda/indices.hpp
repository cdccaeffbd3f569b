// Lists of indices, and checking them on the device.
#pragma once

#include <string>

#include "opdock/cuda/fault.hpp"
#include "opdock/cuda/ranges.hpp"

namespace opdock::cuda {

// int32 or int64 by a flag, so that one kernel serves both.
struct IndexList {
  const void* data;
  int64_t count;
  bool is_wide;

  __device__ int64_t operator[](int64_t position) const {
    return is_wide ? static_cast<const int64_t*>(data)[position]
                   : static_cast<const int32_t*>(data)[position];
  }
};

inline IndexList index_list(const Tensor& tensor) {
  if (tensor.dtype() == DType::int64) return {device_data<int64_t>(tensor), tensor.count(), true};
  return {device_data<int32_t>(tensor), tensor.count(), false};
}

// Indices that must lie in [least, end). `message` comes from bad_index_message.
class CheckedIndices {
 public:
  CheckedIndices(const RunContext& c, const IndexList& list, int64_t end,
                 const std::string& message, int64_t least = 0)
      : list_(list), least_(least), end_(end), fault_(c, message.c_str()) {}
  __device__ CheckedIndices(const IndexList& list, int64_t least, int64_t end, const Fault& fault)
      : list_(list), least_(least), end_(end), fault_(fault) {}

  __host__ __device__ int64_t count() const { return list_.count; }

  // Reads one. If it is out of range, this fails the run and returns false.
  __device__ bool read(int64_t position, int64_t& index) const {
    index = list_[position];
    if (is_in_range(index)) return true;
    if (fault_.claim()) {
      int64_t first = 0;  // the CPU names the first bad index, and this may be a later one
      while (first < position && is_in_range(list_[first])) ++first;
      fault_.describe(list_[first], first, least_, end_);
    }
    return false;
  }

 private:
  __device__ bool is_in_range(int64_t index) const { return index >= least_ && index < end_; }

  IndexList list_;
  int64_t least_;
  int64_t end_;
  Fault fault_;
};

// A template, so that only the files that launch it compile it.
template <class Indices>
__global__ void check_indices_kernel(Indices indices) {
  int64_t index = 0;
  for (const int64_t position : grid_range(indices.count())) indices.read(position, index);
}

// A pass of its own, for operators that change a blob in place: they then ask has_fault.
template <class Indices>
void check_indices(const RunContext& c, const Indices& indices) {
  launch(c, check_indices_kernel<Indices>, blocks_for(c, indices.count()), indices);
}

}  // namespace opdock::cuda
