// What the C APIs share: their errors, their host, and the checks on what they are passed.
#pragma once

#include <unistd.h>

#include "host/core/abi_struct.hpp"
#include "host/core/value.hpp"
#include "host/embed/embed.h"
#include "host/host.hpp"
#include "host/passes/options.hpp"

namespace opdock::host {

struct SharedHost {
  explicit SharedHost(HostOptions options) : host(std::move(options)) {}

  // A child of fork has none of the threads, and their locks may be held for ever.
  bool is_orphan() { return host.pool().size() > 1 && getpid() != process; }
  Host& usable() {
    require(!is_orphan(), "a host with threads cannot be used after fork: create another");
    return host;
  }

  Host host;
  std::string device = "cpu";
  pid_t process = getpid();
};

// Turns what `body` throws into an error.
opdock_error* attempt(FunctionRef<void()> body) noexcept;

// These throw for what the C API's callers must not pass.
Shape shape_from(const int64_t* shape, int32_t rank);
ValueType checked_type(const opdock_tensor& tensor);
PlanOptions checked_plan_options(opd_precision precision, opdock_fallback fallback);

template <class T>
T& given(T* pointer, const char* what) {
  require(pointer != nullptr, what, " is null");
  return *pointer;
}

template <class Handle, class Make>
opdock_error* create(Handle** result, const Make& make) {
  return attempt([&] {
    given(result, "the place for the result") = nullptr;
    *result = make();
  });
}

template <class Handle>
void release(Handle* handle) {
  if (handle != nullptr && !handle->shared->is_orphan()) delete handle;
}

// Ignoring what a newer program asks for could be unsafe, so that is refused.
template <class Struct>
Struct read_sized(const Struct* from, const char* what) {
  constexpr uint64_t kLargestStruct = 4096;
  const Struct copy = read_struct(from, what);
  require(copy.struct_size <= kLargestStruct && copy.struct_size % 4 == 0, what,
          " has the impossible struct_size ", copy.struct_size);
  const auto* bytes = reinterpret_cast<const char*>(from);
  for (size_t at = sizeof copy; at < copy.struct_size; ++at) {
    if (bytes[at] != 0)
      decline(what, " sets a field that opdock ", opdock_version(), " does not have");
  }
  return copy;
}

template <class Options>
Options read_options(const Options* options) {
  return options == nullptr ? Options{} : read_sized(options, "the options struct");
}

}  // namespace opdock::host

struct opdock_error {
  opd_status status;
  std::string message;
};

struct opdock_host {
  std::shared_ptr<opdock::host::SharedHost> shared;
};
