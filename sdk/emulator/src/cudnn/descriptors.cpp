#include "descriptors.hpp"

#include <algorithm>

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

namespace opdock::emulator {
namespace {

// False if a value is below `least`.
template <class List>
bool take(List& list, const int* values, int count, int least) {
  std::copy_n(values, count, list.begin());
  return *std::min_element(values, values + count) >= least;
}

// cuDNN describes other ranks too, but has 3 for recurrent states, and 4 or 5 for images.
cudnnStatus_t set_sizes(DescribedArray& array, cudnnDataType_t type, int rank, const int* sizes) {
  if (rank < 3 || rank > 5) return CUDNN_STATUS_NOT_SUPPORTED;
  array = {{.dtype = dtype_of(type)}, rank};
  if (!take(array.sizes, sizes, rank, 1)) return CUDNN_STATUS_BAD_PARAM;
  return array.count() > INT32_MAX ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
}

}  // namespace

DType dtype_of(cudnnDataType_t type) {
  if (type == CUDNN_DATA_FLOAT) return DType::float32;
  return type == CUDNN_DATA_HALF ? DType::float16 : DType::bfloat16;
}

bool Slide::leads(const DescribedArray& x, const DescribedArray& y) const {
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t room =
        x.sizes[axis + 2] + 2 * pads[axis] - ((kernel[axis] - 1) * dilations[axis] + 1);
    if (room < 0 || y.sizes[axis + 2] != 1 + room / strides[axis]) return false;
  }
  return x.rank == rank + 2 && y.rank == x.rank && x.sizes[0] == y.sizes[0] && x.dtype == y.dtype;
}

std::vector<int64_t> Slide::sources(const StridedArray& x, const StridedArray& y) const {
  const int64_t taps = kernel[0] * kernel[1] * kernel[2];
  std::vector<int64_t> list(y.count(2) * taps);
  for (int64_t i = 0; i < std::ssize(list); ++i) {
    int64_t pixel = i / taps;
    int64_t tap = i % taps;
    for (int axis = 2; axis >= 0 && list[i] >= 0; --axis) {
      const int64_t at = pixel % y.sizes[axis + 2] * strides[axis] - pads[axis] +
                         tap % kernel[axis] * dilations[axis];
      list[i] = at < 0 || at >= x.sizes[axis + 2] ? -1 : list[i] + at * x.count(axis + 3);
      pixel /= y.sizes[axis + 2];
      tap /= kernel[axis];
    }
  }
  return list;
}

cudnnStatus_t queue_work(cudnnHandle_t handle, std::initializer_list<StridedArray> arrays,
                         std::function<void()> work) {
  const cudaError_t error = enqueue_on(handle->stream, arrays, std::move(work));
  return error == cudaSuccess ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED;
}

}  // namespace opdock::emulator

using namespace opdock::emulator;

const char* cudnnGetErrorString(cudnnStatus_t status) {
  switch (CUDNN_STATUS_CATEGORY(status)) {
    case CUDNN_STATUS_SUCCESS: return "CUDNN_STATUS_SUCCESS";
    case CUDNN_STATUS_BAD_PARAM: return "CUDNN_STATUS_BAD_PARAM";
    case CUDNN_STATUS_NOT_SUPPORTED: return "CUDNN_STATUS_NOT_SUPPORTED";
    default: return "CUDNN_STATUS_EXECUTION_FAILED";
  }
}

void cudnnGetLastErrorString(char* message, size_t size) {
  if (size > 0) *message = 0;
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) { return create(handle); }
cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) { return destroy(handle); }
cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* tensor) {
  return create(tensor);
}
cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensor) {
  return destroy(tensor);
}
cudnnStatus_t cudnnCreatePoolingDescriptor(cudnnPoolingDescriptor_t* pool) { return create(pool); }
cudnnStatus_t cudnnDestroyPoolingDescriptor(cudnnPoolingDescriptor_t pool) { return destroy(pool); }

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, cudnnDataType_t type,
                                         int rank, const int* sizes, const int* strides) {
  if (const cudnnStatus_t status = set_sizes(*tensor, type, rank, sizes)) return status;
  return take(tensor->strides, strides, rank, 1) ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}

cudnnStatus_t cudnnSetPoolingNdDescriptor(cudnnPoolingDescriptor_t pool, cudnnPoolingMode_t mode,
                                          cudnnNanPropagation_t /*nan*/, int rank, const int* sizes,
                                          const int* pads, const int* strides) {
  if (rank != 2 && rank != 3) return CUDNN_STATUS_NOT_SUPPORTED;
  *pool = {{rank}, mode};
  const bool is_valid = take(pool->pads, pads, rank, 0) && take(pool->strides, strides, rank, 1) &&
                        take(pool->kernel, sizes, rank, 1);
  return is_valid ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}

cudnnStatus_t cudnnDeriveBNTensorDescriptor(cudnnTensorDescriptor_t vector_desc,
                                            cudnnTensorDescriptor_t x_desc,
                                            cudnnBatchNormMode_t /*mode*/) {
  const int channels = static_cast<int>(x_desc->sizes[1]);
  const int sizes[] = {1, channels, 1, 1, 1};
  const int strides[] = {channels, 1, 1, 1, 1};
  return cudnnSetTensorNdDescriptor(vector_desc, CUDNN_DATA_FLOAT, x_desc->rank, sizes, strides);
}
