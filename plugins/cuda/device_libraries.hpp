// The handles of NVIDIA's libraries, and checks of their statuses.
#pragma once

#include <cublas_v2.h>
#include <curand.h>
#ifdef OPDOCK_HAS_CUDNN
#include <cudnn.h>
#endif

#include <string>
#include <string_view>

#include "opdock/cuda/allocation_gate.hpp"
#include "opdock/cuda/status.hpp"

namespace opdock::cuda {

void check(cublasStatus_t status, const char* action);
void check(curandStatus_t status, const char* action);
#ifdef OPDOCK_HAS_CUDNN
void check(cudnnStatus_t status, const char* action);
// What cuDNN last had to say about a failure on this thread.
std::string last_cudnn_error();
// The status's name, and then that text.
std::string describe(cudnnStatus_t status);
#endif

AllocationGate& allocation_gate();

// One stream's handles, each made when it is first asked for and bound to that stream for good.
class StreamLibraries {
 public:
  StreamLibraries(int device, cudaStream_t stream) : device_(device), stream_(stream) {}
  StreamLibraries(const StreamLibraries&) = delete;
  StreamLibraries& operator=(const StreamLibraries&) = delete;
  ~StreamLibraries();

  // "cuda_stream", "cublas", "cudnn" or "curand". Null for any other name.
  void* find(std::string_view name);

 private:
  void make_cublas();
  void make_curand();

  int device_;
  cudaStream_t stream_;
  cublasHandle_t cublas_ = nullptr;
  void* cublas_workspace_ = nullptr;
  curandGenerator_t curand_ = nullptr;
#ifdef OPDOCK_HAS_CUDNN
  void make_cudnn();
  cudnnHandle_t cudnn_ = nullptr;
#endif
};

}  // namespace opdock::cuda
