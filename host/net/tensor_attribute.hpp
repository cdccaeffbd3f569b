// A tensor in an attribute. The attribute keeps it as a NetDef does, so that writing a net that was
// read loses nothing.
#pragma once

#include "host/net/net.hpp"
#include "opdock/dtype.hpp"
#include "opdock/shape.hpp"

namespace opdock::host {

struct TensorAttribute {
  DType dtype = DType::none;
  Shape shape;
  std::string elements;

  // Throws unless the attribute holds one whole tensor of numbers.
  static TensorAttribute of(const Attribute& attribute);
  // Copies what a plugin wrote.
  static TensorAttribute from_abi(const opd_value* tensor);

  Attribute named(std::string name) const;
};

}  // namespace opdock::host
