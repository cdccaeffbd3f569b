// One launch for the same work on several tables: the grid's y axis says which a block has.
#pragma once

#include <span>

#include "opdock/cuda/launch.hpp"

namespace opdock::cuda {

// So many fit the arguments of one launch.
inline constexpr int kMostTables = 16;

// Take it as a `const __grid_constant__` parameter.
template <class Work>
struct EachTable {
  Work of[kMostTables];
  unsigned count = 0;
  unsigned blocks = 0;

  // With the blocks that it wants.
  void add(const Work& work, unsigned its_blocks) {
    of[count++] = work;
    blocks = std::max(blocks, its_blocks);
  }
  dim3 grid() const { return {blocks, count}; }
#if defined(__CUDACC__) || defined(OPDOCK_CUDA_EMULATED)
  __device__ const Work& own() const { return of[blockIdx.y]; }
#endif
};

}  // namespace opdock::cuda
