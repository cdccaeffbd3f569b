// The descriptors of cuDNN's graph API: typed bags of attributes, which are finalized once.
#pragma once

#include <span>

#include "cudnn/conv_plan.hpp"

namespace opdock::cuda {

template <class T>
constexpr cudnnBackendAttributeType_t attribute_type() {
  if constexpr (std::is_same_v<T, int64_t>)
    return CUDNN_TYPE_INT64;
  else if constexpr (std::is_same_v<T, bool>)
    return CUDNN_TYPE_BOOLEAN;
  else if constexpr (std::is_same_v<T, float>)
    return CUDNN_TYPE_FLOAT;
  else if constexpr (std::is_same_v<T, cudnnHandle_t>)
    return CUDNN_TYPE_HANDLE;
  else if constexpr (std::is_same_v<T, cudnnDataType_t>)
    return CUDNN_TYPE_DATA_TYPE;
  else if constexpr (std::is_same_v<T, cudnnConvolutionMode_t>)
    return CUDNN_TYPE_CONVOLUTION_MODE;
  else if constexpr (std::is_same_v<T, cudnnPointwiseMode_t>)
    return CUDNN_TYPE_POINTWISE_MODE;
  else if constexpr (std::is_same_v<T, cudnnBackendHeurMode_t>)
    return CUDNN_TYPE_HEUR_MODE;
  else {
    static_assert(std::is_same_v<T, cudnnBackendDescriptor_t>);
    return CUDNN_TYPE_BACKEND_DESCRIPTOR;
  }
}

class Backend {
 public:
  explicit Backend(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t made = nullptr;
    check(cudnnBackendCreateDescriptor(type, &made), "create a descriptor");
    owner_ = {made, cudnnBackendDestroyDescriptor};
  }

  const BackendDescriptor& owner() const { return owner_; }
  cudnnBackendDescriptor_t get() const { return owner_.get(); }

  Backend& set_raw(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                   int64_t count, const void* values) {
    check(cudnnBackendSetAttribute(get(), name, type, count, values), "set an attribute");
    return *this;
  }
  template <class T>
  Backend& set_list(cudnnBackendAttributeName_t name, const std::vector<T>& values) {
    return set_raw(name, attribute_type<T>(), std::ssize(values), values.data());
  }
  template <class T>
  Backend& set(cudnnBackendAttributeName_t name, T value) {
    return set_raw(name, attribute_type<T>(), 1, &value);
  }
  cudnnStatus_t finalize() const { return cudnnBackendFinalize(get()); }

 private:
  BackendDescriptor owner_;
};

}  // namespace opdock::cuda
