#include "device.hpp"

#include <map>
#include <mutex>

#include "device_libraries.hpp"
#include "device_scope.hpp"

namespace opdock::cuda {
namespace {

#ifdef OPDOCK_CUDA_EMULATED
constexpr uint32_t kFlags = OPD_DEVICE_POINTER_HANDLES | OPD_DEVICE_EMULATED;
#else
constexpr uint32_t kFlags = OPD_DEVICE_POINTER_HANDLES;
#endif
constexpr int kNetdefNumber = 1;
// What cudaMalloc gives, and what cuBLAS and cuDNN want for their fastest kernels.
constexpr uint64_t kAlignment = 256;

cudaStream_t as_stream(void* handle) { return static_cast<cudaStream_t>(handle); }
cudaEvent_t as_event(void* handle) { return static_cast<cudaEvent_t>(handle); }

class CudaDevice final : public Device {
 public:
  CudaDevice() : Device(kDeviceName, kNetdefNumber) {
    const cudaError_t status = cudaGetDeviceCount(&count_);
    if (status == cudaSuccess) return;
    DeviceScope::discard(status);
    count_ = 0;
    why_none_ = cudaGetErrorString(status);
  }

  int count() const override { return count_; }
  const char* why_none() const override { return why_none_.c_str(); }

  Properties describe(int index) override {
    cudaDeviceProp facts{};
    check(cudaGetDeviceProperties(&facts, index), "describe the device");
    const std::scoped_lock lock(mutex_);
    const auto described =
        descriptions_.try_emplace(index, concat(&facts.name[0], ", sm_", facts.major, facts.minor));
    return {described.first->second.c_str(), facts.totalGlobalMem, facts.totalGlobalMem, kAlignment,
            kFlags};
  }

  void make_current(int index) override { check(cudaSetDevice(index), "select the device"); }
  void* save_current() noexcept override { return current_context(); }
  void restore_current(void* saved) noexcept override { set_current_context(saved); }

  void* allocate(int index, opd_memory_kind kind, uint64_t size) override {
    const DeviceScope scope(index);
    check(scope.status(), "select the device");
    void* buffer = nullptr;
    const std::scoped_lock gate(allocation_gate());
    check(kind == OPD_MEMORY_PINNED ? cudaHostAlloc(&buffer, size, cudaHostAllocPortable)
                                    : cudaMalloc(&buffer, size),
          concat("allocate ", size, " bytes").c_str());
    return buffer;
  }

  void release(int index, opd_memory_kind kind, void* buffer) noexcept override {
    const DeviceScope scope(index);
    const std::scoped_lock gate(allocation_gate());
    DeviceScope::discard(kind == OPD_MEMORY_PINNED ? cudaFreeHost(buffer) : cudaFree(buffer));
  }

  void copy(const opd_copy& copy, void* stream) override {
    void* target = static_cast<std::byte*>(copy.target) + copy.target_offset;
    const void* source = static_cast<const std::byte*>(copy.source) + copy.source_offset;
    cudaMemcpyKind kind = cudaMemcpyDeviceToDevice;
    if (copy.source_index == OPD_CPU_MEMORY) {
      kind = cudaMemcpyHostToDevice;
    } else if (copy.target_index == OPD_CPU_MEMORY) {
      kind = cudaMemcpyDeviceToHost;
    } else if (copy.source_index != copy.target_index) {
      return check(cudaMemcpyPeerAsync(target, copy.target_index, source, copy.source_index,
                                       copy.size, as_stream(stream)),
                   "copy between devices");
    }
    check(cudaMemcpyAsync(target, source, copy.size, kind, as_stream(stream)), "copy");
  }

  // Non-blocking, so that other code's use of the default stream holds nothing up.
  void* create_stream(int index) override {
    const DeviceScope scope(index);
    check(scope.status(), "select the device");
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a stream");
    const std::scoped_lock lock(mutex_);
    libraries_.try_emplace(stream, index, stream);
    return stream;
  }

  void destroy_stream(void* stream) noexcept override {
    const std::scoped_lock lock(mutex_);
    libraries_.erase(stream);
    DeviceScope::discard(cudaStreamDestroy(as_stream(stream)));
  }

  void finish_stream(void* stream) override {
    check(cudaStreamSynchronize(as_stream(stream)), "finish its work");
  }

  void* create_event(int index) override {
    const DeviceScope scope(index);
    check(scope.status(), "select the device");
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
    return event;
  }

  void destroy_event(void* event) noexcept override {
    DeviceScope::discard(cudaEventDestroy(as_event(event)));
  }

  void record_event(void* event, void* stream) override {
    check(cudaEventRecord(as_event(event), as_stream(stream)), "record an event");
  }

  void wait_event(void* event, void* stream) override {
    check(cudaStreamWaitEvent(as_stream(stream), as_event(event), 0), "wait for an event");
  }

  void* resource(void* stream, std::string_view name) override {
    if (name == kAllocationGate) return &allocation_gate();
    std::unique_lock lock(mutex_);
    StreamLibraries& libraries = libraries_.at(stream);
    lock.unlock();  // one thread at a time uses a stream, and a library is slow to start
    void* found = libraries.find(name);
    return found != nullptr ? found : Device::resource(stream, name);
  }

  bool has_graphs() const override { return true; }

  // Relaxed, as the ABI lets any thread end a recording, and other sessions go on allocating.
  void begin_graph(void* stream) override {
    check(cudaStreamBeginCapture(as_stream(stream), cudaStreamCaptureModeRelaxed), "begin a graph");
  }

  void* end_graph(void* stream) override {
    cudaGraph_t graph = nullptr;
    check(cudaStreamEndCapture(as_stream(stream), &graph), "record a graph");
    cudaGraphExec_t executable = nullptr;
    const cudaError_t status = cudaGraphInstantiateWithFlags(&executable, graph, 0);
    DeviceScope::discard(cudaGraphDestroy(graph));
    check(status, "prepare a graph");
    return executable;
  }

  void launch_graph(void* graph, void* stream) override {
    check(cudaGraphLaunch(static_cast<cudaGraphExec_t>(graph), as_stream(stream)),
          "replay a graph");
  }

  void destroy_graph(void* graph) noexcept override {
    DeviceScope::discard(cudaGraphExecDestroy(static_cast<cudaGraphExec_t>(graph)));
  }

 private:
  int count_ = 0;
  std::string why_none_ = "the driver reports no GPU";
  std::mutex mutex_;  // guards the two maps
  std::map<int, std::string> descriptions_;
  std::map<void*, StreamLibraries> libraries_;
};

}  // namespace

void add_device(Registry& registry) { registry.device<CudaDevice>(); }

}  // namespace opdock::cuda
