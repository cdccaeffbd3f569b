// Describing a value that comes from one of several places.
#pragma once

#include <utility>

#include "control/sequence.hpp"
#include "opdock/inference.hpp"

namespace opdock::cpu {

// A description that owns its shape, and has no contents.
class Described {
 public:
  explicit Described(const opd_value* value)
      : kind_(value->kind),
        dtype_(Tensor(value).dtype()),
        type_name_(value->type_name),
        has_open_rank_(value->rank == OPD_UNKNOWN_RANK),
        shape_(has_open_rank_ ? Shape() : Tensor(value).shape()) {}

  bool has_open_rank() const { return has_open_rank_; }
  const Shape& shape() const { return shape_; }

  // Makes it hold for the other value too. Returns whether that has changed it.
  bool admit(const opd_value* value, std::string_view name) {
    const Described other(value);
    require(kind_ == other.kind_ && dtype_ == other.dtype_ && type_name_ == other.type_name_,
            "one branch gives '", name, "' as ", dtype_, ", and the other as ", other.dtype_);
    require(value->storage == OPD_DENSE, "a branch gives '", name,
            "' in sparse storage, which cannot leave it");
    const Shape old = shape_;
    if (kind_ == OPD_OBJECT) {
      shape_ = either_rank(shape_, other.shape_);
    } else if (other.has_open_rank_ || shape_.rank() != other.shape_.rank()) {
      return !std::exchange(has_open_rank_, true);
    }
    for (int axis = 0; kind_ != OPD_OBJECT && axis < shape_.rank(); ++axis) {
      if (shape_[axis] != other.shape_[axis]) shape_[axis] = kUnknown;
    }
    return shape_ != old;
  }

  // Valid while this stays where it is.
  const opd_value* abi(void* contents = nullptr) {
    view_ = describe_value(kind_, dtype_, shape_, contents);
    view_.count = shape_.count();
    view_.type_name = type_name_;
    if (has_open_rank_) view_.rank = OPD_UNKNOWN_RANK;
    return &view_;
  }
  void describe_output(const InferContext& c, int index) {
    check(c.context()->set_output(c.context()->host, index, abi()));
  }

 private:
  opd_kind kind_;
  DType dtype_;
  const char* type_name_;  // the host has one copy of each
  bool has_open_rank_;
  Shape shape_;
  opd_value view_{};
};

}  // namespace opdock::cpu
