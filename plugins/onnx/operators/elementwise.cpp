// Arithmetic, comparisons, activations and conversions.
#include <limits>

#include "lowering.hpp"

namespace opdock::onnx {
namespace {

constexpr double kEndless = std::numeric_limits<double>::infinity();

Blob fold_inputs(Lowering& l, Text type) {
  Blob result = l.in(0);
  for (const Blob& next : l.inputs(1)) result = l.op(type, {result, next});
  return result;
}

void cast_to(Lowering& l, const ElementType& to) {
  Blob y;
  if (to.is_short_float()) {
    y = l.op("RoundToFormat@2", {l.in(0)}, l.pass("saturate round_mode", {{"format", to.name}}));
  } else if (to.is_short()) {
    // An integer loses its higher bits. A float out of range, which is undefined, becomes 0 as it
    // does in ONNX's tests.
    const Blob half = l.whole(to.held == DType::int8 ? 1 << (to.bits - 1) : 0);
    const Blob whole = l.cast(l.in(0), DType::int64);
    const Blob wrapped = l.op(
        "Sub", {l.op("And@2", {l.op("Add", {whole, half}), l.whole((1 << to.bits) - 1)}), half});
    const Blob is_integer = l.op("EQ@2", {l.like(0.5, l.in(0)), l.like(0, l.in(0))});
    const Blob is_kept = l.op("Or@2", {is_integer, l.op("EQ@2", {wrapped, whole})});
    y = l.cast(l.op("Where@2", {is_kept, wrapped, l.whole(0)}), to.held);
  } else {
    y = l.op("Cast@2", {l.in(0)}, {{"to", to.held_name()}});
  }
  l.out(0, y, &to);
}

void lower_clip(Lowering& l) {
  if (l.opset() >= 11) return l.out(l.op("Clip@2", l.inputs()));
  constexpr float kLargest = std::numeric_limits<float>::max();
  const auto bound = [&](Text name, float fallback) {
    return l.scalar(l.real(name, fallback), DType::float32);
  };
  l.out(l.op("Clip@2", {l.in(0), bound("min", -kLargest), bound("max", kLargest)}));
}

void lower_is_inf(Lowering& l) {
  const auto equals = [&](Text attribute, double value) {
    return l.op("EQ@2", {l.in(0), l.like(l.integer(attribute, 1) != 0
                                             ? value
                                             : std::numeric_limits<double>::quiet_NaN(),
                                         l.in(0))});
  };
  l.out(l.op("Or@2", {equals("detect_negative", -kEndless), equals("detect_positive", kEndless)}));
}

Blob gelu_of(Lowering& l, const Blob& x) {
  return l.op("Gelu", {x}, {{"fast_gelu", l.choice("approximate", {"none", "tanh"})}});
}

void gate(Lowering& l, const Blob& activated) {
  l.out(l.cast_like(l.op("Mul", {activated, l.widened(l.in(1))}), l.in(0)));
}

}  // namespace

void add_elementwise(Operators& table) {
  for (const char* name :
       {"Abs", "Add", "Div", "Exp", "Log", "Mul", "Relu", "Sigmoid", "Sqrt", "Sub", "Tanh"})
    table.same(name, name);
  for (const char* name : {"Elu", "LeakyRelu"}) table.same(name, name, "alpha");
  for (const char* name :
       {"Acos",     "Acosh",       "And",        "Asin",     "Asinh", "Atan",   "Atanh",
        "BitShift", "Ceil",        "Celu",       "Cos",      "Cosh",  "Erf",    "Expm1",
        "Floor",    "HardSigmoid", "HardSwish",  "Log1p",    "Mish",  "Not",    "Or",
        "Pow",      "PRelu",       "Reciprocal", "Round",    "Selu",  "Shrink", "Sign",
        "Sin",      "Sinh",        "Softplus",   "Softsign", "Swish", "Tan",    "ThresholdedRelu",
        "Where",    "Xor"}) {
    table.add(name, 3, [](Lowering& l) {
      l.out(l.op(concat(l.type(), "@2"), l.inputs(),
                 l.pass("alpha beta bias direction gamma lambd")));
    });
  }
  table.same("Neg", "Negative");
  table.same("Mod", "Remainder@2", "fmod");
  table.same("Equal", "EQ@2");
  table.same("Less", "LT@2");
  table.same("LessOrEqual", "LE@2");
  table.same("Greater", "GT@2");
  table.same("GreaterOrEqual", "GE@2");
  table.same("BitwiseAnd", "And@2");
  table.same("BitwiseOr", "Or@2");
  table.same("BitwiseXor", "Xor@2");
  table.same("BitwiseNot", "Not@2");

  table.add("Sum", Operators::kMany, [](Lowering& l) { l.out(fold_inputs(l, "Add")); });
  table.add("Max", Operators::kMany, [](Lowering& l) { l.out(fold_inputs(l, "Maximum@2")); });
  table.add("Min", Operators::kMany, [](Lowering& l) { l.out(fold_inputs(l, "Minimum@2")); });
  table.add("Mean", Operators::kMany, [](Lowering& l) {
    l.out(l.op("Div",
               {fold_inputs(l, "Add"), l.like(static_cast<double>(l.inputs().size()), l.in(0))}));
  });
  table.add("Clip", 3, lower_clip);
  table.add("IsNaN", 1, [](Lowering& l) {
    l.out(l.op("Not@2", {l.op("EQ@2", {l.in(0), l.in(0)})}));
  });
  table.add("IsInf", 1, lower_is_inf);
  table.add("Gelu", 1, [](Lowering& l) { l.out(gelu_of(l, l.in(0))); });
  table.add("GeGLU", 2, [](Lowering& l) { gate(l, gelu_of(l, l.widened(l.in(0)))); });
  table.add("SwiGLU", 2,
            [](Lowering& l) { gate(l, l.op("Swish@2", {l.widened(l.in(0))}, l.pass("alpha"))); });

  table.add("Cast", 1, [](Lowering& l) { cast_to(l, element_type(l.integer("to"))); });
  table.add("CastLike", 2, [](Lowering& l) {
    l.short_type(1) != nullptr ? cast_to(l, *l.short_type(1))
                               : l.out(l.cast_like(l.in(0), l.in(1)));
  });
  table.add("BitCast", 1, [](Lowering& l) {
    const ElementType& to = element_type(l.integer("to"));
    require(!to.is_short() && l.short_type(0) == nullptr,
            "the bits of a type that opdock holds in a wider one cannot be cast");
    l.out(l.op("BitCast@2", {l.in(0)}, {{"to", to.held_name()}}));
  });
}

}  // namespace opdock::onnx
