// Operators that are one formula of one tensor. Each is a file in formulas/, from which every back
// end makes its own kernels. formulas/all.inc lists them, and says what a back end provides.
#pragma once

#include <limits>
#include <numbers>
#include <optional>
#include <tuple>

#include "opdock/definition.hpp"

namespace opdock {

// The numbers that a formula takes after its tensors, from its node's attributes.
struct FormulaConstants {
  float first = 0;
  float second = 0;
};

// x times `slope` below zero, if there is one; otherwise x kept within the bounds.
struct PiecewiseLinear {
  float least = -std::numeric_limits<float>::infinity();
  float most = std::numeric_limits<float>::infinity();
  std::optional<float> slope;
};

// The inputs of the operator NameGradient, in Caffe2's order.
enum class GradientInputs { y_dy, x_dy, dy_x };

// All that there is to say about such an operator, but for its arithmetic.
struct Formula {
  const char* name;  // with any version
  // Null for a second form of an operator, which stands before its first in the list.
  const char* doc = nullptr;
  void (*declare)(Definition&) = [](Definition&) {};
  FormulaConstants (*constants)(const Node&) = [](const Node&) { return FormulaConstants(); };
  // For a second form: whether a node's attributes choose it.
  bool (*is_chosen)(const Node&) = [](const Node&) { return true; };
  GradientInputs gradient_inputs = GradientInputs::y_dy;
  // Emits the gradient, where that is not simply NameGradient on `gradient_inputs`.
  void (*differentiate)(const GradientContext&) = nullptr;
  // With this, the kernel before it can apply it to each result before storing that.
  PiecewiseLinear (*fusable)(const Node&) = nullptr;

  std::string_view plain_name() const { return without_version(name); }
  // "NameGradient", with the same version.
  std::string gradient_name() const {
    return concat(plain_name(), "Gradient", name + plain_name().size());
  }
  bool is_of(const Node& node) const {
    const std::string_view type = without_version(node.type());
    const std::string_view own = plain_name();
    return type.starts_with(own) && (type == own || type.substr(own.size()) == "Gradient") &&
           is_chosen(node);
  }

 private:
  static std::string_view without_version(std::string_view type) {
    return type.substr(0, type.find('@'));
  }
};

// The functions of the C library that formulas may call.
// clang-format off
#define OPDOCK_C_FUNCTIONS(X) \
  X(acos) X(acosh) X(asin) X(asinh) X(atan) X(atanh) X(ceil) X(cos) X(cosh) X(erf) X(exp) \
  X(expm1) X(floor) X(log) X(log1p) X(rint) X(sin) X(sinh) X(sqrt) X(tan) X(tanh)
// clang-format on

// The gradient of a linear function is that function.
inline void apply_to_gradient(const GradientContext& g) {
  g.emit(g.abi()->type, {g.output_gradient(0)}, {g.input_gradient(0)});
}

// dX = `operation`(factor dY, operand)
inline void combine_with_gradient(const GradientContext& g, const char* operation,
                                  const char* operand, double factor = 1) {
  const char* scaled = factor == 1 ? g.output_gradient(0) : g.temporary();
  if (factor != 1) g.emit_plain("Scale", {g.output_gradient(0)}, {scaled}, {{"scale", factor}});
  g.emit_plain(operation, {scaled, operand}, {g.input_gradient(0)});
}

}  // namespace opdock
