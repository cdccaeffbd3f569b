// A pass of a convolution as a graph of cuDNN's, and the engine that runs it.
#pragma once

#include <memory>
#include <vector>

#include "conv/direction.hpp"
#include "device_libraries.hpp"
#include "opdock/standard/convolution.hpp"

namespace opdock::cuda {

struct ConvProblem {
  ConvDirection direction;
  ConvShape shape;
  DType dtype;
  bool may_round = false;  // float32 factors, to TF32
  // What follows a forward pass.
  bool has_bias = false;
  bool has_residual = false;
  bool has_relu = false;
};

// Each is aligned to 16 bytes, or null where the problem has no such tensor.
struct ConvAddresses {
  void* x;
  void* w;
  void* y;
  void* bias;
  void* residual;
};

// The GPU to plan for: a handle of it, or else cuDNN's descriptor of its properties.
struct PlanTarget {
  cudnnHandle_t handle = nullptr;
  cudnnBackendDescriptor_t properties = nullptr;
};

using BackendDescriptor = std::shared_ptr<void>;

class ConvPlan {
 public:
  // Declines if cuDNN has no engine that is exact enough and repeats its results.
  ConvPlan(const ConvProblem& problem, const PlanTarget& target);

  int64_t workspace_size() const { return workspace_size_; }
  BackendDescriptor pack(const ConvAddresses& addresses, void* workspace) const;
  // With any handle of the GPU.
  void run(cudnnHandle_t handle, const ConvAddresses& addresses, void* workspace) const;

 private:
  std::vector<BackendDescriptor> parts_;  // all that the plan may refer to
  BackendDescriptor plan_;
  int64_t workspace_size_ = 0;
};

}  // namespace opdock::cuda
