// The descriptors of pooling, batch normalization and LSTMs. Making them needs no device.
#pragma once

#include "cudnn/descriptors.hpp"
#include "opdock/standard/pooling.hpp"

namespace opdock::cuda {

// cuDNN does not say what comes of a window that lies in the padding alone.
bool can_pool(const Window& window);

struct Pooling {
  TensorDescriptor x;
  TensorDescriptor y;
  Descriptor<cudnnPoolingStruct, cudnnCreatePoolingDescriptor, cudnnDestroyPoolingDescriptor> pool;

  static std::optional<Pooling> describe(const PoolShape& shape, const ImageShape& image,
                                         Order order, DType dtype, bool is_max);
};

struct Normalisation {
  // The persistent mode can overflow.
  static constexpr cudnnBatchNormMode_t kMode = CUDNN_BATCHNORM_SPATIAL;

  TensorDescriptor images;
  TensorDescriptor vector;

  static std::optional<Normalisation> describe(const Shape& x, Order order);
};

// A batch of sequences that all have `steps` steps.
struct LstmSequences {
  // cuDNN takes 65,535. A multiple of 64 keeps the steps that follow aligned.
  static constexpr int64_t kMostSteps = 65472;

  Descriptor<cudnnRNNDataStruct, cudnnCreateRNNDataDescriptor, cudnnDestroyRNNDataDescriptor> x;
  Descriptor<cudnnRNNDataStruct, cudnnCreateRNNDataDescriptor, cudnnDestroyRNNDataDescriptor> y;
  TensorDescriptor state;

  LstmSequences(int steps, int batch, int features, int hidden);
};

}  // namespace opdock::cuda
