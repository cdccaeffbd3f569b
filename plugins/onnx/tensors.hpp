// Tensors in a file, as constants of the model.
#pragma once

#include "element_types.hpp"
#include "messages.hpp"

namespace opdock::onnx {

// A sparse tensor may stand for this many elements.
inline constexpr int64_t kMaxSparseElements = int64_t{1} << 28;

// The elements of a tensor of numbers, in the dtype that holds them.
class Elements {
 public:
  Elements(const ReadContext& c, const TensorProto& tensor);
  Elements(const ReadContext& c, const SparseTensorProto& sparse);
  Elements(const Elements&) = delete;
  Elements& operator=(const Elements&) = delete;

  const ElementType& type() const { return type_; }
  const Shape& shape() const { return shape_; }
  // In the model's files, unless they had to be decoded.
  Text bytes() const { return bytes_; }

 private:
  void decode_short(Text codes, int stride);

  const ElementType& type_;
  Shape shape_;
  std::string decoded_;
  Text bytes_;
};

// As a constant of the model. Returns its element type.
const ElementType& add_tensor(const ReadContext& c, const std::string& name,
                              const TensorProto& tensor);

void add_strings(const ReadContext& c, const std::string& name, const Shape& shape,
                 const std::vector<Text>& strings);

}  // namespace opdock::onnx
