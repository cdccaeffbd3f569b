// Typed views of the host's values. They own nothing, and are valid for the callback that got them.
#pragma once

#include "opdock/abi/value.h"
#include "opdock/dtype.hpp"
#include "opdock/shape.hpp"

namespace opdock {

class Tensor {
 public:
  explicit Tensor(const opd_value* value) : value_(value) {}

  const opd_value* abi() const { return value_; }
  bool is_present() const { return value_->kind != OPD_ABSENT; }
  bool holds_strings() const { return value_->kind == OPD_STRINGS; }
  bool is_constant() const { return (value_->flags & OPD_VALUE_CONSTANT) != 0; }
  // During inference: whether data() may be read.
  bool has_contents() const { return value_->data != nullptr || value_->count == 0; }

  DType dtype() const { return static_cast<DType>(value_->dtype); }
  Storage storage() const { return static_cast<Storage>(value_->storage); }
  int rank() const { return value_->rank; }
  std::span<const int64_t> dims() const { return {value_->shape, value_->shape + rank()}; }
  Shape shape() const { return Shape(dims()); }
  int64_t dim(int axis) const { return value_->shape[canonical_axis(axis, rank())]; }
  int64_t count() const { return value_->count; }
  int64_t byte_size() const { return count() * size_of(dtype()); }

  template <class T>
  const T* data() const {
    if (dtype() != kDTypeOf<T>) [[unlikely]] {
      fail("expected ", kDTypeOf<T>, ", got ", dtype());
    }
    return static_cast<const T*>(value_->data);
  }
  template <class T>
  std::span<const T> elements() const {
    return {data<T>(), static_cast<size_t>(count())};
  }
  const std::byte* bytes() const { return static_cast<const std::byte*>(value_->data); }
  // Where the elements are on a device, which the CPU cannot read through data().
  void* buffer() const { return value_->buffer; }
  uint64_t byte_offset() const { return value_->byte_offset; }

  // One element of an int32 or int64 tensor.
  int64_t integer(int64_t position) const {
    return dtype() == DType::int32 ? data<int32_t>()[position] : data<int64_t>()[position];
  }

  // The components of a sparse or string tensor.
  Tensor values() const { return Tensor(value_->values); }
  Tensor indices() const { return Tensor(value_->indices); }
  Tensor offsets() const { return Tensor(value_->offsets); }

  // One element of a string tensor.
  std::string_view text(int64_t position) const {
    require(holds_strings(), "expected strings, got ", dtype());
    const int64_t* bounds = offsets().data<int64_t>() + position;
    return {reinterpret_cast<const char*>(values().bytes()) + bounds[0],
            static_cast<size_t>(bounds[1] - bounds[0])};
  }

  template <class T>
  T& object(std::string_view type_name) const {
    require(value_->kind == OPD_OBJECT && type_name == value_->type_name, "expected a ", type_name);
    return *static_cast<T*>(value_->data);
  }

 private:
  const opd_value* value_;
};

class MutableTensor : public Tensor {
 public:
  using Tensor::Tensor;

  template <class T>
  T* data() const {
    return const_cast<T*>(Tensor::data<T>());
  }
  std::byte* bytes() const { return static_cast<std::byte*>(abi()->data); }

  MutableTensor values() const { return MutableTensor(abi()->values); }
  MutableTensor indices() const { return MutableTensor(abi()->indices); }
  MutableTensor offsets() const { return MutableTensor(abi()->offsets); }
};

// A description for the host, which borrows the shape and any elements.
inline opd_value describe_value(opd_kind kind, DType dtype, const Shape& shape,
                                const void* elements = nullptr) {
  auto value = sized<opd_value>();
  value.kind = kind;
  value.dtype = static_cast<opd_dtype>(dtype);
  value.rank = shape.rank();
  value.shape = shape.begin();
  value.data = const_cast<void*>(elements);
  return value;
}

// The list that an int32 or int64 tensor holds, such as a shape or slice bounds.
inline Shape integers_in(const Tensor& tensor) {
  Shape list = Shape::filled(tensor.count(), 0);
  for (int i = 0; i < list.rank(); ++i) list[i] = tensor.integer(i);
  return list;
}

}  // namespace opdock
