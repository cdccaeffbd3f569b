// Shape and storage inference. Any input dimension may be kUnknown: compare with agree(), and
// compute with Shape::count, dim_sum and dim_product.
#pragma once

#include "opdock/abi/operator.h"
#include "opdock/node.hpp"
#include "opdock/tensor.hpp"

namespace opdock {

class InferContext : public Node {
 public:
  explicit InferContext(const opd_infer_context* context)
      : Node(context->node), context_(context) {}

  const opd_infer_context* context() const { return context_; }
  Tensor input(int index) const { return Tensor(context_->inputs[index]); }
  // False for an optional input that the node leaves out.
  bool has_input(int index) const { return index < input_count() && input(index).is_present(); }
  Shape shape(int index) const { return input(index).shape(); }
  DType dtype(int index) const { return input(index).dtype(); }

  // Does nothing for an optional output that the node does not have.
  [[gnu::noinline]] void output(int index, DType dtype, const Shape& shape) const {
    set(index, describe_value(OPD_TENSOR, dtype, shape));
  }
  void output_like(int index, int input) const { output(index, dtype(input), shape(input)); }
  // Of the input's kind, which may be strings or an object, in that shape.
  void output_as(int index, int input, const Shape& shape) const {
    opd_value description = describe_value(context_->inputs[input]->kind, dtype(input), shape);
    description.type_name = context_->inputs[input]->type_name;
    set(index, description);
  }
  void output_strings(int index, const Shape& shape) const {
    set(index, describe_value(OPD_STRINGS, DType::none, shape));
  }
  // The dtype and the shape are for other inference to read, and mean what the type says.
  void output_object(int index, const char* type_name, DType dtype = DType::none,
                     const Shape& shape = {}) const {
    opd_value description = describe_value(OPD_OBJECT, dtype, shape);
    description.type_name = type_name;
    set(index, description);
  }

  // After output(), where the elements of an inferred output go.
  template <class T>
  T* contents(int index) const {
    void* elements = nullptr;
    check(context_->contents(context_->host, index, &elements));
    return static_cast<T*>(elements);
  }

  void expect_shape(int index, const Shape& expected) const {
    require(agree(shape(index), expected), "'", input_name(index), "' should have the shape ",
            expected, ", but has ", shape(index));
  }
  void expect_rank(int index, int rank) const {
    require(input(index).rank() == rank, "'", input_name(index), "' should have rank ", rank,
            ", but has the shape ", shape(index));
  }
  void expect_least_rank(int index, int rank) const {
    require(input(index).rank() >= rank, "'", input_name(index), "' should have at least rank ",
            rank, ", but has the shape ", shape(index));
  }
  // `what` completes "should have N elements", as in "one per row".
  void expect_count(int index, int64_t count, const char* what) const {
    require(agree(input(index).count(), count), "'", input_name(index), "' should have ", count,
            count == 1 ? " element (" : " elements (", what, "), but has the shape ", shape(index));
  }
  void expect_dtype(int index, DType expected) const {
    require(dtype(index) == expected, "'", input_name(index), "' should be ", expected, ", but is ",
            dtype(index));
  }
  void expect_integers(int index) const {
    require(dtype(index) == DType::int32 || dtype(index) == DType::int64, "'", input_name(index),
            "' should be int32 or int64, but is ", dtype(index));
  }
  void expect_like(int index, int model) const {
    expect_dtype(index, dtype(model));
    expect_shape(index, shape(model));
  }

 private:
  void set(int index, const opd_value& description) const {
    if (index < output_count()) check(context_->set_output(context_->host, index, &description));
  }

  const opd_infer_context* context_;
};

// For elementwise operators: all inputs are alike, and so are all outputs.
inline void infer_alike(const InferContext& c) {
  for (int i = 1; i < c.input_count(); ++i) c.expect_like(i, 0);
  for (int i = 0; i < c.output_count(); ++i) c.output_like(i, 0);
}

enum class Dispatch : opd_dispatch {
  dense = OPD_DISPATCH_DENSE,
  sparse = OPD_DISPATCH_SPARSE,
  densify = OPD_DISPATCH_DENSIFY,
  unsupported = OPD_DISPATCH_UNSUPPORTED,
};

class StorageContext : public Node {
 public:
  explicit StorageContext(const opd_storage_context* context)
      : Node(context->node), context_(context) {}

  Storage input(int index) const { return static_cast<Storage>(context_->inputs[index]); }
  bool all_inputs(Storage storage) const {
    for (int i = 0; i < input_count(); ++i) {
      if (input(i) != storage) return false;
    }
    return true;
  }
  // Outputs are dense unless set here.
  void output(int index, Storage storage) const {
    if (index < output_count()) context_->outputs[index] = static_cast<opd_storage>(storage);
  }
  // The answer for a combination that no sparse kernel handles.
  Dispatch dense_or_densify() const {
    return all_inputs(Storage::dense) ? Dispatch::dense : Dispatch::densify;
  }

 private:
  const opd_storage_context* context_;
};

}  // namespace opdock
