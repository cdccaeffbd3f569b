// Reading what plugins hand over, and answering their calls.
#pragma once

#include <algorithm>
#include <cstring>
#include <span>
#include <string>

#include "opdock/error.hpp"

namespace opdock::host {

// A plugin built against older headers has a shorter struct, and one against newer a longer one.
template <class T>
T read_struct(const T* given, const char* what) {
  require(given != nullptr && given->struct_size > sizeof given->struct_size, what,
          " is null or lacks its struct_size");
  T copy{};
  std::memcpy(&copy, given, std::min<size_t>(given->struct_size, sizeof copy));
  return copy;
}

template <class T>
std::span<const T> items(const T* first, int64_t count) {
  require(count == 0 || (count > 0 && first != nullptr), "a list of ", count, " items is null");
  return {first, static_cast<size_t>(count)};
}

inline std::string text_or_empty(const char* text) { return text == nullptr ? "" : text; }

inline std::string required_text(const char* text, const char* what) {
  require(text != nullptr && *text != '\0', what, " is missing");
  return text;
}

// The host's side of one callback. A context's `host` points at a class derived from this one.
class Call {
 public:
  void* handle() { return this; }

  // Sets the fields that every context starts with.
  template <class Context>
  Context context() {
    Context context{};
    context.struct_size = sizeof context;
    context.host = handle();
    context.fail = record;
    return context;
  }

  // Throws the recorded cause unless the callback, and all that it asked of the host, succeeded.
  void finish(opd_status status) {
    if (status != OPD_OK || !cause_.empty()) [[unlikely]] {
      raise(status);
    }
  }

  template <class Derived>
  static Derived& from(void* host) {
    return static_cast<Derived&>(*static_cast<Call*>(host));
  }

  // The C function for a member function. It turns an exception into a status and a cause.
  template <auto Method>
  struct Thunk;
  template <class Derived, class... Arguments, void (Derived::*Method)(Arguments...)>
  struct Thunk<Method> {
    static opd_status call(void* host, Arguments... arguments) noexcept {
      try {
        (from<Derived>(host).*Method)(arguments...);
        return OPD_OK;
      } catch (...) {
        return detail::report_exception(host, record);
      }
    }
  };
  // One that returns a value gives zero or null instead.
  template <class Derived, class Result, class... Arguments,
            Result (Derived::*Method)(Arguments...)>
    requires(!std::is_void_v<Result>)
  struct Thunk<Method> {
    static Result call(void* host, Arguments... arguments) noexcept {
      try {
        return (from<Derived>(host).*Method)(arguments...);
      } catch (...) {
        detail::report_exception(host, record);
        return {};
      }
    }
  };

  static const void* no_interface(void*, const char*, int32_t) { return nullptr; }

 private:
  static opd_status record(void* host, const char* message) noexcept;
  [[noreturn]] void raise(opd_status status);

  std::string cause_;
};

template <auto Method>
inline constexpr auto kThunk = Call::Thunk<Method>::call;

}  // namespace opdock::host
