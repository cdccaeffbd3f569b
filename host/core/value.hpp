// What a blob holds, on the host's side of the ABI.
#pragma once

#include <memory>
#include <string>

#include "host/core/allocator.hpp"
#include "opdock/tensor.hpp"

namespace opdock::host {

struct ValueType {
  opd_kind kind = OPD_ABSENT;
  DType dtype = DType::none;
  Storage storage = Storage::dense;
  const char* type_name = nullptr;  // of an object; the registry owns it
  Shape shape;
  bool has_open_rank = false;  // its shape is then [?]

  static ValueType tensor(DType dtype, const Shape& shape, Storage storage = Storage::dense) {
    return {OPD_TENSOR, dtype, storage, nullptr, shape};
  }
  // Of a dense or sparse tensor.
  static ValueType of(const Tensor& view) {
    return tensor(view.dtype(), view.shape(), view.storage());
  }
  bool is_dense() const { return kind == OPD_TENSOR && storage == Storage::dense; }
  // Dense, with every dimension known.
  bool has_fixed_size() const { return is_dense() && shape.is_known(); }
  int64_t byte_size() const { return dim_product(shape.count(), size_of(dtype)); }
  // Whether `actual` is this type, with any unknown dimensions filled in.
  bool admits(const ValueType& actual) const;

  // A view without contents. It points into this object.
  opd_value abi(const Device* device = nullptr) const;

  bool operator==(const ValueType&) const = default;
};

using opdock::append_to;
// "float32[2, 3]"
void append_to(std::string& text, const ValueType& type);

class Value {
 public:
  Value() noexcept;
  // Dense and not cleared.
  Value(Allocator& allocator, DType dtype, const Shape& shape);
  Value(Value&& other) noexcept;
  Value& operator=(Value&& other) noexcept;
  ~Value();

  const ValueType& type() const { return type_; }
  const Shape& shape() const { return type_.shape; }
  // Its address is this object's, so it stays right across assignments.
  const opd_value* abi() const { return &abi_; }
  Tensor tensor() const { return Tensor(&abi_); }
  MutableTensor tensor() { return MutableTensor(&abi_); }
  template <class T>
  T* data() {
    return tensor().data<T>();
  }
  template <class T>
  std::span<const T> elements() const {
    return tensor().elements<T>();
  }

  // Null is the CPU. Elsewhere data() and elements() are null.
  Device* device() const { return device_; }
  Location location() const { return {device_, abi_.buffer, abi_.byte_offset}; }
  // The dense tensors that hold its elements: itself, or its components. Null where there are
  // fewer.
  std::array<const Value*, 3> parts() const;

  // Takes a new type and drops the contents. Memory is kept for allocate.
  void describe(const ValueType& type, Device* device = nullptr);
  // Makes room for the described type, in memory that only grows. `stored` counts a sparse
  // tensor's rows or non-zeros, or the bytes of strings.
  void allocate(Memory& memory, int64_t stored = 0);
  // Points at dense elements that somebody else owns.
  void borrow(const Location& location);
  // Points at dense elements in a private, writable mapping, which it keeps alive.
  void map(void* data, std::shared_ptr<void> mapping, bool is_of_file);
  // Gives back the memory of a large value that nothing is writing. Its pages come back from a file
  // if they are read. Thread-safe.
  void release_pages() const;
  // From now on its pages may differ from the file's.
  void forget_file() { is_as_in_file_ = false; }
  // Somebody else's memory on the CPU, which allocate prefers where it is large enough.
  void offer(std::span<std::byte> memory) { offered_ = memory; }
  // Gives the same dense elements another shape.
  void reshape(const Shape& shape);
  void hold(std::shared_ptr<void> object);
  // Copies a tensor's type and elements, also from one device to another.
  void assign(Memory& memory, const Value& source);
  // The same, but an object is shared.
  void clone(Memory& memory, const Value& source);
  // Copies the elements alone, into the room that has been made for them.
  void copy_elements(Memory& memory, const Value& source);
  void swap(Value& other) noexcept;

  bool has_contents() const { return abi_.buffer != nullptr || abi_.values != nullptr; }
  // Whether it is dense, and neither borrows nor maps its elements.
  bool owns_elements() const { return abi_.buffer != nullptr && abi_.buffer == buffer_.data(); }
  // What allocate was last given.
  int64_t stored() const;

 private:
  struct Components;

  opd_value abi_{};
  ValueType type_;
  Device* device_ = nullptr;
  Buffer buffer_;
  std::unique_ptr<Components> components_;
  std::shared_ptr<void> object_;  // or a mapping
  std::span<std::byte> offered_;
  mutable bool is_as_in_file_ = false;
};

}  // namespace opdock::host
