// What cuDNN's opaque handles point to.
#pragma once

#include <cudnn.h>

#include "../strided_array.hpp"

namespace opdock::emulator {

// The axes are N, C, then `rank - 2` spatial ones, then ones of size 1.
struct DescribedArray : StridedArray {
  int rank = 0;

  bool is_like(const DescribedArray& other) const {
    return rank == other.rank && dtype == other.dtype && sizes == other.sizes;
  }
  bool has_channels_last() const { return sizes[1] > 1 && count(2) > 1 && strides[1] == 1; }
};

// A window's way over an image, which is padded equally at both ends.
struct Slide {
  using Axes = std::array<int64_t, 3>;

  int rank = 0;
  Axes kernel{1, 1, 1};
  Axes pads{};
  Axes strides{1, 1, 1};
  Axes dilations{1, 1, 1};

  bool leads(const DescribedArray& x, const DescribedArray& y) const;
  // For each pixel of y and each element of the window: the pixel of x, or -1 in the padding.
  std::vector<int64_t> sources(const StridedArray& x, const StridedArray& y) const;
};

DType dtype_of(cudnnDataType_t type);

template <class T>
cudnnStatus_t create(T** object) {
  *object = new T;
  return CUDNN_STATUS_SUCCESS;
}

template <class T>
cudnnStatus_t destroy(T* object) {
  delete object;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t queue_work(cudnnHandle_t handle, std::initializer_list<StridedArray> arrays,
                         std::function<void()> work);

}  // namespace opdock::emulator

struct cudnnTensorStruct : opdock::emulator::DescribedArray {};

struct cudnnPoolingStruct : opdock::emulator::Slide {
  cudnnPoolingMode_t mode = CUDNN_POOLING_MAX_DETERMINISTIC;
};
