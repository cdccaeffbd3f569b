// What a kernel sees when it is created and when it runs.
#pragma once

#include <cstddef>

#include "opdock/abi/interfaces.h"
#include "opdock/abi/kernel.h"
#include "opdock/node.hpp"
#include "opdock/tensor.hpp"

namespace opdock {

// Attribute text and lists stay valid for the kernel's life; the tensors do not.
class KernelSetup : public Node {
 public:
  explicit KernelSetup(const opd_kernel_setup* setup) : Node(setup->node), setup_(setup) {}

  const opd_kernel_setup* context() const { return setup_; }
  Tensor input(int index) const { return Tensor(setup_->inputs[index]); }
  Tensor output(int index) const { return Tensor(setup_->outputs[index]); }

  bool has_input(int index) const { return index < input_count() && input(index).is_present(); }

  opd_precision precision() const {
    return setup_->struct_size > offsetof(opd_kernel_setup, precision)
               ? setup_->precision
               : opd_precision{OPD_PRECISION_EXACT};
  }
  bool allows_bfloat16() const { return precision() == OPD_PRECISION_BFLOAT16; }

  // `count` elements that `derive(T*)` computes from a constant input, once for each key.
  template <class T, class Derive>
  const T* derived(int input, const std::string& key, int64_t count, Derive derive) const {
    return derive_by<T>(count, derive, [&](auto... rest) {
      return setup_->derived(setup_->host, input, key.c_str(), rest...);
    });
  }
  // The same from several.
  template <class T, class Derive>
  const T* derived_from(std::span<const int32_t> inputs, const std::string& key, int64_t count,
                        Derive derive) const {
    require(setup_->struct_size > offsetof(opd_kernel_setup, derived_from),
            "this opdock is too old to pack several inputs together");
    return derive_by<T>(count, derive, [&](auto... rest) {
      return setup_->derived_from(setup_->host, inputs.data(), static_cast<int32_t>(inputs.size()),
                                  key.c_str(), rest...);
    });
  }

 private:
  template <class T, class Derive, class Ask>
  const T* derive_by(int64_t count, Derive& derive, const Ask& ask) const {
    auto run = [&](void* memory) {
      return guarded(setup_, [&] { derive(static_cast<T*>(memory)); });
    };
    const opd_derive_fn trampoline = [](void* user, void* target) {
      return (*static_cast<decltype(run)*>(user))(target);
    };
    const void* memory = nullptr;
    check(ask(static_cast<uint64_t>(dim_product(count, sizeof(T))), trampoline, &run, &memory));
    return static_cast<const T*>(memory);
  }

  const opd_kernel_setup* setup_;
};

class RunContext {
 public:
  explicit RunContext(const opd_run_context* context) : context_(context) {}

  const opd_run_context* abi() const { return context_; }
  int input_count() const { return context_->input_count; }
  int output_count() const { return context_->output_count; }
  int thread_count() const { return context_->thread_count; }
  uint64_t seed() const { return context_->seed; }
  bool is_cancelled() const { return context_->is_cancelled(context_->host) != 0; }

  Tensor input(int index) const { return Tensor(context_->inputs[index]); }
  MutableTensor output(int index) const { return MutableTensor(context_->outputs[index]); }

  // The elements of a dense argument, after a check of its dtype. Null for one that the node does
  // not have, or that the host has left out.
  template <class T>
  const T* in(int index) const {
    return has_input(index) ? input(index).data<T>() : nullptr;
  }
  bool has_input(int index) const { return index < input_count() && input(index).is_present(); }
  template <class T>
  T* out(int index) const {
    return wants(index) ? output(index).data<T>() : nullptr;
  }
  bool wants(int index) const { return index < output_count() && output(index).is_present(); }

  // For an output whose size inference left open, and for every sparse one.
  MutableTensor allocate(int index, const Shape& shape, int64_t stored = 0) const {
    require(shape.rank() == output(index).rank(), "output ", index, " was inferred with rank ",
            output(index).rank(), ", and cannot take the shape ", shape);
    check(context_->allocate_output(context_->host, index, shape.begin(), stored));
    return output(index);
  }

  // Sizes and fills a string output from text(position), which is asked twice for each.
  template <class Text>
  void write_strings(int index, const Shape& shape, const Text& text) const {
    int64_t size = 0;
    for (int64_t i = 0; i < shape.count(); ++i) size = dim_sum(size, std::ssize(text(i)));
    const MutableTensor strings = allocate(index, shape, size);
    auto* offsets = strings.offsets().data<int64_t>();
    offsets[0] = 0;
    for (int64_t i = 0; i < shape.count(); ++i) {
      const auto& piece = text(i);
      std::ranges::copy(piece, reinterpret_cast<char*>(strings.values().bytes()) + offsets[i]);
      offsets[i + 1] = offsets[i] + std::ssize(piece);
    }
  }

  // The host owns the object from here on.
  void set_object(int index, void* object) const {
    check(context_->set_object(context_->host, index, object));
  }

  // Uninitialised, and valid until the kernel returns. Not for use inside parallel_for.
  template <class T>
  T* scratch(int64_t count) const {
    void* memory = nullptr;
    const auto size = static_cast<uint64_t>(dim_product(count, sizeof(T)));
    check(context_->scratch(context_->host, size, &memory));
    return static_cast<T*>(memory);
  }

  // Calls body(begin, end) or body(begin, end, worker) for each `grain` of [0, count).
  template <class Body>
  void parallel_for(int64_t count, int64_t grain, const Body& body) const {
    auto call = [&body](int64_t begin, int64_t end, [[maybe_unused]] int worker) {
      if constexpr (std::is_invocable_v<Body, int64_t, int64_t>) {
        body(begin, end);
      } else {
        body(begin, end, worker);
      }
    };
    if (count <= 0) return;
    auto piece = [&](int64_t begin, int64_t end, int worker) {
      return guarded(context_, [&] { call(begin, end, worker); });
    };
    const opd_range_fn trampoline = [](void* user, int64_t begin, int64_t end, int32_t worker) {
      return (*static_cast<decltype(piece)*>(user))(begin, end, worker);
    };
    check(count <= grain
              ? trampoline(&piece, 0, count, 0)
              : context_->parallel_for(context_->host, count, grain, trampoline, &piece));
  }

  // These fail unless the program that embeds the host allows files. What is read is valid until
  // the kernel returns, and a file is replaced atomically.
  std::string_view read_file(const char* path) const {
    const void* bytes = nullptr;
    uint64_t size = 0;
    check(files().read(context_->host, path, &bytes, &size));
    return {static_cast<const char*>(bytes), size};
  }
  void write_file(const char* path, std::string_view bytes) const {
    check(files().write(context_->host, path, bytes.data(), bytes.size()));
  }

  // These are for kernels on a device; abi/kernel.h describes them.
  void* stream() const { return context_->stream; }
  void* record() const { return context_->record; }
  uint64_t seed_key() const { return context_->seed_key; }
  void* device_scratch(int64_t bytes) const {
    void* buffer = nullptr;
    check(context_->device_scratch(context_->host, static_cast<uint64_t>(bytes), &buffer));
    return buffer;
  }
  uint32_t declare_fault(const char* message) const {
    uint32_t code = 0;
    check(context_->declare_fault(context_->host, message, &code));
    return code;
  }
  template <class T>
  T read_device(const void* buffer, uint64_t byte_offset = 0) const {
    T value{};
    check(context_->read_device(context_->host, buffer, byte_offset, sizeof value, &value));
    return value;
  }
  // What the device keeps for this stream under a name, such as a library's handle.
  void* resource(const char* name) const {
    const auto* resources = static_cast<const opd_device_resources*>(
        context_->find_interface(context_->host, OPD_DEVICE_RESOURCES, 1));
    require(resources != nullptr, "this host offers no device resources");
    void* found = nullptr;
    check(resources->get(context_->host, name, &found));
    return found;
  }

 private:
  const opd_files& files() const {
    const void* found = context_->find_interface(context_->host, OPD_FILES, 1);
    require(found != nullptr, "it touches files, which this program does not allow nets to do");
    return *static_cast<const opd_files*>(found);
  }

  const opd_run_context* context_;
};

}  // namespace opdock
