// Values on their way between Python and the host.
#pragma once

#include "python/native/runtime.hpp"

namespace opdock::python {

// A dense array, which it keeps alive without a copy.
class Array {
 public:
  // Null unless the object is a plain NumPy array that is contiguous, aligned, and of a known
  // dtype.
  static std::optional<Array> view(nb::handle object);
  // The caller's own memory, or a TypeError that names `what`.
  static Array writable(nb::handle object, Runtime& runtime, std::string_view what);
  // Of an `OnGpu` of _values.py.
  static Array on_gpu(nb::handle lowered, Runtime& runtime);
  // In the CPU's memory. It converts the object where it must. Errors name `what`.
  static Array from(nb::handle object, std::string_view what);

  const host::ValueType& type() const { return type_; }
  std::span<std::byte> memory() const { return memory_; }
  host::Device* device() const { return device_; }
  host::Location location() const { return {device_, memory_.data()}; }
  // Whether kernels can work on it where it lies. A slice on a GPU may not be aligned for them.
  bool is_usable() const;
  bool overlaps(const Array& other) const;
  bool is_same_as(const Array& other) const {
    return memory_.data() == other.memory_.data() && type_ == other.type_;
  }

 private:
  nb::object array_;
  host::ValueType type_;
  std::span<std::byte> memory_;
  host::Device* device_ = nullptr;
  bool is_writable_ = false;
};

// Anything that a blob can hold. Only a dense array is not copied.
class Argument {
 public:
  Argument(nb::handle object, Runtime& runtime, std::string_view name);

  // Null unless it is dense.
  const Array* array() const { return array_ ? &*array_ : nullptr; }
  // Null is the CPU.
  host::Device* device() const { return array_ ? array_->device() : nullptr; }
  // These three need no GIL. The argument must outlive a loan.
  void lend_to(host::Blob& blob, host::Host& host) const;
  // A loan that nets may update in place.
  void open_to(host::Blob& blob) const;
  host::Value to_value(host::Host& host) &&;

 private:
  std::optional<Array> array_;
  std::unique_ptr<host::Value> value_;
};

// Takes over its memory.
nb::object to_python(host::Value&& value, const std::shared_ptr<Runtime>& runtime);

}  // namespace opdock::python
