// An array in device memory, as the stand-ins for cuBLAS and cuDNN read and write it.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "opdock/dtype.hpp"
#include "opdock/emulator/work.hpp"

namespace opdock::emulator {

// The factors in `result = alpha * new + beta * old`, which a call reads before it returns.
struct Blend {
  float alpha;
  float beta;

  static Blend of(const void* alpha, const void* beta) {
    return {*static_cast<const float*>(alpha), *static_cast<const float*>(beta)};
  }
};

// Floats of any of the three dtypes. Axes that it does not need have the size 1.
struct StridedArray {
  static constexpr int kRank = 5;
  using Dims = std::array<int64_t, kRank>;

  const void* data = nullptr;
  DType dtype = DType::float32;
  Dims sizes{1, 1, 1, 1, 1};
  Dims strides{};

  StridedArray at(const void* address) const { return {address, dtype, sizes, strides}; }
  int64_t count(int first_axis = 0) const;
  bool is_on_device() const;

  // These two are for queued work. The list runs along the last axis first.
  std::vector<double> read() const;
  // With beta = 0, what was there is not read.
  void write(const std::vector<double>& values, Blend blend = {1, 0}) const;
};

// As a tensor core sees float32 factors: with so many bits of their fractions.
std::vector<double> truncated(std::vector<double> values, int bits);

// Fails unless all arrays are in device memory. Their sizes are not 0.
cudaError_t enqueue_on(cudaStream_t stream, std::initializer_list<StridedArray> arrays,
                       std::function<void()> work);

}  // namespace opdock::emulator
