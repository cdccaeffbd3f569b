#include "cudnn/descriptors.hpp"

#include <climits>

namespace opdock::cuda {

bool is_about_installation(cudnnStatus_t status) {
  return status >= CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER &&
         status <= CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE;
}

bool is_supported(cudnnStatus_t status, const char* action) {
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED && !is_about_installation(status))
    return false;
  check(status, action);
  return true;
}

bool can_address(std::initializer_list<Tensor> tensors) {
  constexpr uintptr_t kAlignment = 16;
  return std::ranges::all_of(tensors, [](const Tensor& tensor) {
    return tensor.count() > 0 && tensor.count() <= INT_MAX &&
           reinterpret_cast<uintptr_t>(address_of(tensor)) % kAlignment == 0;
  });
}

WindowLists::List WindowLists::of(int64_t WindowAxis::*field,
                                  std::initializer_list<int64_t> leading) const {
  List list{};
  int* next = list.data();
  for (const int64_t value : leading) *next++ = static_cast<int>(value);
  for (const WindowAxis& axis : std::span(window_.axes).last(rank()))
    *next++ = static_cast<int>(axis.*field);
  return list;
}

bool WindowLists::has_even_padding() const {
  return std::ranges::all_of(window_.axes, [](const WindowAxis& axis) {
    const int64_t padded = axis.size + 2 * axis.head;
    return axis.head >= 0 && padded >= axis.span() && padded <= INT_MAX &&
           (padded - axis.span()) / axis.stride + 1 == axis.steps;
  });
}

std::vector<int64_t> image_strides(const std::vector<int64_t>& sizes, Order order) {
  const bool has_channels_last = order == Order::nhwc;
  std::vector<int64_t> strides(sizes.size());
  int64_t stride = has_channels_last ? sizes[1] : 1;
  for (size_t axis = sizes.size() - 1; axis >= 2; --axis) {
    strides[axis] = stride;
    stride *= sizes[axis];
  }
  strides[1] = has_channels_last ? 1 : stride;
  strides[0] = has_channels_last ? stride : stride * sizes[1];
  return strides;
}

TensorDescriptor describe_images(DType dtype, Order order, int spatial_rank,
                                 const WindowLists::List& sizes) {
  const std::vector<int64_t> wide =
      image_strides({sizes.begin(), sizes.begin() + spatial_rank + 2}, order);
  const std::vector<int> strides(wide.begin(), wide.end());
  TensorDescriptor descriptor;
  check(cudnnSetTensorNdDescriptor(descriptor, cudnn_type(dtype), spatial_rank + 2, sizes.data(),
                                   strides.data()),
        "describe a tensor");
  return descriptor;
}

}  // namespace opdock::cuda
