#include "device_libraries.hpp"

#include <memory>
#include <mutex>

#include "device_scope.hpp"

namespace opdock::cuda {

void check(cublasStatus_t status, const char* action) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error(concat("cuBLAS could not ", action, ": ", cublasGetStatusString(status)),
              status == CUBLAS_STATUS_ALLOC_FAILED ? OPD_OUT_OF_MEMORY : OPD_FAILED);
}

// cuRAND has no text for its statuses.
void check(curandStatus_t status, const char* action) {
  require(status == CURAND_STATUS_SUCCESS, "cuRAND could not ", action, ": status ",
          static_cast<int>(status));
}

#ifdef OPDOCK_HAS_CUDNN
void check(cudnnStatus_t status, const char* action) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  fail("cuDNN could not ", action, ": ", describe(status));
}

std::string last_cudnn_error() {
  char text[512] = {};
  cudnnGetLastErrorString(&text[0], sizeof text - 1);
  return &text[0];
}

std::string describe(cudnnStatus_t status) {
  const std::string details = last_cudnn_error();
  return concat(cudnnGetErrorString(status), details.empty() ? "" : ": ", details);
}

void StreamLibraries::make_cudnn() {
  const DeviceScope scope(device_);
  check(scope.status(), "select the device");
  cudnnHandle_t handle = nullptr;
  check(cudnnCreate(&handle), "start");
  std::unique_ptr<cudnnContext, decltype(&cudnnDestroy)> owner(handle, cudnnDestroy);
  check(cudnnSetStream(handle, stream_), "take the stream");
  cudnn_ = owner.release();
}
#endif

AllocationGate& allocation_gate() {
  static AllocationGate gate;
  return gate;
}

// With a workspace of its own, cuBLAS allocates nothing inside a captured graph, and its results
// do not depend on what other streams do. The sizes are those that its manual recommends.
void StreamLibraries::make_cublas() {
  const DeviceScope scope(device_);
  check(scope.status(), "select the device");
  int generation = 0;
  check(cudaDeviceGetAttribute(&generation, cudaDevAttrComputeCapabilityMajor, device_),
        "describe the device");
  const size_t size = size_t{generation >= 9 ? 32U : 4U} << 20U;
  if (cublas_workspace_ == nullptr) {
    check(cudaMalloc(&cublas_workspace_, size), "allocate a workspace for cuBLAS");
  }
  cublasHandle_t handle = nullptr;
  check(cublasCreate(&handle), "start");
  std::unique_ptr<cublasContext, decltype(&cublasDestroy)> owner(handle, cublasDestroy);
  // In this order, as setting the stream resets the workspace.
  check(cublasSetStream(handle, stream_), "take the stream");
  check(cublasSetWorkspace(handle, cublas_workspace_, size), "take its workspace");
  cublas_ = owner.release();
}

// Philox has no state to set up, so a new seed for each operator costs little.
void StreamLibraries::make_curand() {
  const DeviceScope scope(device_);
  check(scope.status(), "select the device");
  curandGenerator_t generator = nullptr;
  check(curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_PHILOX4_32_10), "start");
  std::unique_ptr<curandGenerator_st, decltype(&curandDestroyGenerator)> owner(
      generator, curandDestroyGenerator);
  check(curandSetStream(generator, stream_), "take the stream");
  curand_ = owner.release();
}

void* StreamLibraries::find(std::string_view name) {
  // A library allocates when it starts.
  const auto started = [&](const auto& handle, void (StreamLibraries::*make)()) -> void* {
    if (handle != nullptr) return handle;
    const std::scoped_lock lock(allocation_gate());
    (this->*make)();
    return handle;
  };
  if (name == "cublas") return started(cublas_, &StreamLibraries::make_cublas);
#ifdef OPDOCK_HAS_CUDNN
  if (name == "cudnn") return started(cudnn_, &StreamLibraries::make_cudnn);
#endif
  if (name == "curand") return started(curand_, &StreamLibraries::make_curand);
  return name == "cuda_stream" ? stream_ : nullptr;
}

StreamLibraries::~StreamLibraries() {
  const DeviceScope scope(device_);
#ifdef OPDOCK_HAS_CUDNN
  if (cudnn_ != nullptr) cudnnDestroy(cudnn_);
#endif
  if (curand_ != nullptr) curandDestroyGenerator(curand_);
  if (cublas_ != nullptr) cublasDestroy(cublas_);
  if (cublas_workspace_ != nullptr) DeviceScope::discard(cudaFree(cublas_workspace_));
}

}  // namespace opdock::cuda
