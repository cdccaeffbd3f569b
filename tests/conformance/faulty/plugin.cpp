#include "faults.hpp"

namespace faulty {
namespace {

using namespace opdock;

// As on a GPU, every call fails after a kernel's fault.
bool is_context_dead = false;

void negate(const RunContext& c) {
  is_context_dead = is_context_dead || c.input(0).count() == 1;
  require(!is_context_dead, "the context is dead");
  const auto floats = [](const Tensor& tensor) {
    return static_cast<float*>(tensor.buffer()) + tensor.byte_offset() / sizeof(float);
  };
  for (int64_t i = 0; i < c.input(0).count(); ++i) floats(c.output(0))[i] = -floats(c.input(0))[i];
}

// Its streams put their copies off until somebody waits for them.
class LazyDevice final : public Device {
 public:
  LazyDevice() : Device("lazy") {}
  int count() const override { return 1; }
  Properties describe(int) override { return {"a lazy device"}; }
  void* allocate(int, opd_memory_kind, uint64_t size) override { return new std::byte[size]; }
  void release(int, opd_memory_kind, void* buffer) noexcept override {
    delete[] static_cast<std::byte*>(buffer);
  }

  void copy(const opd_copy& copy, void* stream) override {
    require(!is_context_dead, "the context is dead");
    Queue& queue = *static_cast<Queue*>(stream);
    queue.insert(has("stream_out_of_order") ? queue.begin() : queue.end(), copy);
    if (has("kills_context")) finish_stream(stream);  // its kernel does not wait
  }
  void* create_stream(int) override { return new Queue; }
  void destroy_stream(void* stream) noexcept override { delete static_cast<Queue*>(stream); }
  void finish_stream(void* stream) override {
    for (const opd_copy& copy : *static_cast<Queue*>(stream)) {
      std::memmove(static_cast<std::byte*>(copy.target) +
                       (has("copy_ignores_offset") ? 0 : copy.target_offset),
                   static_cast<const std::byte*>(copy.source) + copy.source_offset, copy.size);
    }
    static_cast<Queue*>(stream)->clear();
  }
  void record_event(void*, void* stream) override {
    if (!has("events_ignored")) finish_stream(stream);
  }

 private:
  using Queue = std::vector<opd_copy>;
};

void fill(Registry& r) {
  if (has("crashes_in_init")) std::abort();
  if (has("leak_in_init")) static_cast<void>(new std::string(1000, ' '));
  add_operators(r);
  r.device<LazyDevice>();
  if (has("kills_context")) r.kernel<negate>("Negative", {kFloat32}).device("lazy");
}

}  // namespace
}  // namespace faulty

OPDOCK_PLUGIN("faulty", "1", faulty::fill)
