// The embedding API for C++17: handles that release themselves, and errors as values. embed.h has
// the rules.
#pragma once

#include <initializer_list>
#include <iterator>
#include <memory>
#include <string_view>

#include "embed.h"

namespace opdock::embed {

template <class T, void (*Release)(T*)>
class Handle {
 public:
  T* get() const { return pointer_.get(); }

 protected:
  void reset(T* pointer) { pointer_.reset(pointer); }

 private:
  struct Releaser {
    void operator()(T* pointer) const { Release(pointer); }
  };
  std::unique_ptr<T, Releaser> pointer_;
};

class [[nodiscard]] Status : public Handle<opdock_error, opdock_error_release> {
 public:
  Status(opdock_error* error = nullptr) { reset(error); }
  bool ok() const { return get() == nullptr; }
  opd_status code() const { return opdock_error_status(get()); }
  const char* message() const { return opdock_error_message(get()); }
};

// One of the C structs, with its size and its defaults.
template <class Struct>
struct Sized : Struct {
  Sized() : Struct{} { this->struct_size = sizeof(Struct); }
};

using HostOptions = Sized<opdock_host_options>;
using ModelOptions = Sized<opdock_model_options>;
using SessionOptions = Sized<opdock_session_options>;
using Values = Sized<opdock_values>;

struct Tensor : Sized<opdock_tensor> {
  template <class T>
  const T* begin() const {
    return static_cast<const T*>(data);
  }
  template <class T>
  const T* end() const {
    const uint64_t count = byte_size / sizeof(T);
    return begin<T>() + count;
  }
};

class Host : public Handle<opdock_host, opdock_host_release> {
 public:
  Status create(const HostOptions& options = {}) {
    opdock_host* made = nullptr;
    Status status = opdock_host_create(&options, &made);
    reset(made);
    return status;
  }
  uint64_t memory_in_use() const { return opdock_host_memory_in_use(get()); }
};

class Model : public Handle<opdock_model, opdock_model_release> {
 public:
  Status open(const Host& host, const char* path, const char* init_path = nullptr,
              const ModelOptions& options = {}) {
    opdock_model* made = nullptr;
    Status status = opdock_model_open(host.get(), path, init_path, &options, &made);
    reset(made);
    return status;
  }
  Status load(const Host& host, std::string_view bytes, std::string_view init_bytes = {},
              const ModelOptions& options = {}) {
    opdock_model* made = nullptr;
    Status status = opdock_model_load(host.get(), bytes.data(), bytes.size(), init_bytes.data(),
                                      init_bytes.size(), &options, &made);
    reset(made);
    return status;
  }

  size_t input_count() const { return opdock_model_input_count(get()); }
  size_t output_count() const { return opdock_model_output_count(get()); }
  Status input(size_t index, const char*& name, Tensor& description) const {
    return opdock_model_input(get(), index, &name, &description);
  }
  Status output(size_t index, const char*& name, Tensor& description) const {
    return opdock_model_output(get(), index, &name, &description);
  }
  const char* dim_name(const char* name, int32_t axis) const {
    return opdock_model_dim_name(get(), name, axis);
  }
  const char* column(size_t index) const { return opdock_model_column(get(), index); }
  const char* metadata_key(size_t index) const { return opdock_model_metadata_key(get(), index); }
  const char* metadata(const char* key) const { return opdock_model_metadata(get(), key); }
};

class Session : public Handle<opdock_session, opdock_session_release> {
 public:
  Status create(const Model& model, const SessionOptions& options = {}) {
    opdock_session* made = nullptr;
    Status status = opdock_session_create(model.get(), &options, &made);
    reset(made);
    return status;
  }

  Status set_input(const char* name, const Tensor& tensor) {
    return opdock_session_set_input(get(), name, &tensor);
  }
  // `elements` is contiguous, like a std::vector, and is lent.
  template <class Elements>
  Status set_input(const char* name, opd_dtype dtype, std::initializer_list<int64_t> shape,
                   const Elements& elements) {
    const opdock_tensor tensor{sizeof tensor,
                               dtype,
                               static_cast<int32_t>(shape.size()),
                               shape.begin(),
                               std::data(elements),
                               std::size(elements) * sizeof *std::data(elements)};
    return opdock_session_set_input(get(), name, &tensor);
  }
  Status set_column(const char* name, const Values& values) {
    return opdock_session_set_column(get(), name, &values);
  }
  Status set_strings(const char* name, std::initializer_list<int64_t> shape, const Values& values) {
    return opdock_session_set_strings(get(), name, static_cast<int32_t>(shape.size()),
                                      shape.begin(), &values);
  }
  Status set_output_buffer(const char* name, void* data, size_t capacity) {
    return opdock_session_set_output_buffer(get(), name, data, capacity);
  }
  Status describe_output(const char* name, Tensor& description) {
    return opdock_session_describe_output(get(), name, &description);
  }
  Status run() { return opdock_session_run(get()); }
  Status output(const char* name, Tensor& tensor) {
    return opdock_session_output(get(), name, &tensor);
  }
  Status reset_state() { return opdock_session_reset(get()); }
  void cancel() { opdock_session_cancel(get()); }
};

}  // namespace opdock::embed
