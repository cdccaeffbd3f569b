// Elementwise operators, reductions, products and quantization.
#include "translation.hpp"

namespace opdock::onnx_writer {
namespace {

// Caffe2 lines B up with A from an axis on, and NumPy from the end.
Name aligned_operand(Translation& t) {
  if (!t.flag("broadcast")) return t.in(1);
  const int64_t axis = t.has("axis_str") && !t.text("axis_str").empty()
                           ? static_cast<int64_t>(t.text("order").find(t.text("axis_str")))
                           : t.integer("axis");
  if (axis == -1) return t.in(1);
  Integers added;
  for (int64_t at = t.rank(1); axis + at < t.rank(0); ++at) added.push_back(at);
  return added.empty() ? t.in(1) : t.unsqueeze(t.in(1), added);
}

void translate_power(Translation& t) {
  t.out(t.op("Pow", {t.in(0), t.input_count() == 1 ? t.like(t.real("exponent"), t.in(0))
                                                   : aligned_operand(t)}));
}

// DType::none stands for strings.
DType named_dtype(const Node& node) { return dtype_named(node.text("to")).value_or(DType::none); }

void translate_cast(Translation& t) {
  const DType dtype = t.type() == "Cast" ? t.result_dtype() : named_dtype(t);
  t.out(t.value(0) && t.dtype(0) == dtype ? t.in(0) : t.cast(t.in(0), dtype));
}

void translate_widening(Translation& t) {
  const bool is_short = (t.value(0) || t.may_meet_short_floats()) && is_floating(t.dtype(0)) &&
                        size_of(t.dtype(0)) == 2;
  t.out(is_short ? t.cast(t.in(0), DType::float32) : t.in(0));
}

Name turned(Translation& t, int input, bool is_turned) {
  if (!is_turned || (t.value(input) && t.rank(input) < 2)) return t.in(input);
  if (!t.value(input))
    return t.op("Einsum", {t.in(input)}, {{"equation", std::string("...ij->...ji")}});
  Integers axes;
  for (int axis = 0; axis < t.rank(input); ++axis) axes.push_back(axis);
  std::swap(axes.back(), axes[axes.size() - 2]);
  return t.transpose(t.in(input), axes);
}

void translate_product(Translation& t) {
  t.out(t.op("MatMul", {turned(t, 0, t.flag("trans_a")), turned(t, 1, t.flag("trans_b"))}));
}

Name as_matrix(Translation& t, int input, int64_t axis) {
  return t.rank(input) == 2 && axis == 1 ? t.in(input)
                                         : t.op("Flatten", {t.in(input)}, {{"axis", axis}});
}

void translate_matrix_product(Translation& t) {
  require(t.input_count() == 2, "a product in the shape of a third input has no counterpart");
  t.out(t.op("Gemm", {as_matrix(t, 0, t.integer("axis_a")), as_matrix(t, 1, t.integer("axis_b"))},
             t.pass("trans_a:transA trans_b:transB")));
}

void translate_fc(Translation& t) {
  const int axis = canonical_axis(t.integer("axis"), t.rank(0));
  const Name bias = t.rank(2) == 1 ? t.in(2) : t.op("Reshape", {t.in(2), t.list({-1})});
  const Name y = t.op("Gemm", {as_matrix(t, 0, axis), as_matrix(t, 1, t.integer("axis_w")), bias},
                      {{"transB", 1}});
  t.out(axis == 1 ? y : t.reshape(y, {t.sizes(t.in(0), 0, axis), t.sizes(y, 1)}));
}

// The first version takes all from the axis on as one row.
Name softmax_of_rows(Translation& t) {
  const int axis = canonical_axis(t.integer("axis"), t.rank(0));
  if (axis == t.rank(0) - 1) return t.op("Softmax", {t.in(0)});
  return t.reshape(t.op("Softmax", {as_matrix(t, 0, axis)}), {t.sizes(t.in(0), 0)});
}

Name row_products(Translation& t, int a, int b) {
  return t.op("ReduceSum", {t.op("Mul", {as_matrix(t, a, 1), as_matrix(t, b, 1)}), t.list({1})},
              {{"keepdims", 0}});
}

void translate_cosine(Translation& t) {
  const auto square = [&](int input) {
    return t.op("Max", {row_products(t, input, input), t.like(1e-12, t.in(0))});
  };
  t.out(t.op("Div", {row_products(t, 0, 1), t.op("Sqrt", {t.op("Mul", {square(0), square(1)})})}));
}

void translate_clip(Translation& t) {
  const auto bound = [&](int input, const char* attribute) {
    if (t.has(attribute)) return t.like(t.real(attribute), t.in(0));
    return t.in(input).empty() ? Name() : t.op("CastLike", {t.scalar_at(input), t.in(0)});
  };
  t.out(t.op("Clip", {t.in(0), bound(1, "min"), bound(2, "max")}));
}

void translate_layer_norm(Translation& t) {
  const int64_t axis = t.integer("axis");
  const Name scale =
      !t.in(1).empty() ? t.in(1) : t.op("Expand", {t.like(1, t.in(0)), t.sizes(t.in(0), axis)});
  const int outputs = t.type() == "LayerNorm" ? 1 : t.output_count();
  const auto shaped = [&](const Name& row) {
    return t.type() == "LayerNorm" && !row.empty() &&
                   t.rank(0) - canonical_axis(axis, t.rank(0)) > 1
               ? t.reshape(row, {t.sizes(t.in(0), axis)})
               : row;
  };
  t.out(t.emit("LayerNormalization", {t.in(0), shaped(scale), shaped(t.in(2))}, outputs,
               t.pass("axis epsilon")));
}

void translate_quantize(Translation& t) {
  Attributes attributes = t.pass("axis block_size");
  if (t.has("to")) attributes.emplace_back("output_dtype", element_type_of(named_dtype(t)));
  t.out(t.op("QuantizeLinear", t.inputs(), std::move(attributes)));
}

void add_elementwise(Operators& table) {
  for (const char* name : {"Add", "Sub", "Mul", "Div"})
    table.add(name, [=](Translation& t) { t.out(t.op(name, {t.in(0), aligned_operand(t)})); });
  for (const char* name :
       {"Abs", "Exp", "Log", "Relu", "Sigmoid", "Sqrt", "Tanh", "Sum", "Mean", "Max", "Min"})
    table.same(name, name);
  for (const char* name : {"Elu", "LeakyRelu"}) table.same(name, name, "alpha");
  for (const char* name : {"Acos",        "Acosh",
                           "Asin",        "Asinh",
                           "Atan",        "Atanh",
                           "CastLike",    "Ceil",
                           "Cos",         "Cosh",
                           "Erf",         "Floor",
                           "HardSigmoid", "Mish",
                           "PRelu",       "Reciprocal",
                           "Round",       "Selu",
                           "Shrink",      "Sign",
                           "Sin",         "Sinh",
                           "Softplus",    "Softsign",
                           "Tan",         "ThresholdedRelu",
                           "Where",       "Pow"})
    table.same(concat(name, "@2"), name, "alpha beta bias direction gamma lambd");
  const std::pair<const char*, const char*> renamed[] = {
      {"Negative", "Neg"},     {"EQ@2", "Equal"},    {"LT@2", "Less"},
      {"LE@2", "LessOrEqual"}, {"GT@2", "Greater"},  {"GE@2", "GreaterOrEqual"},
      {"Maximum@2", "Max"},    {"Minimum@2", "Min"}, {"HardSwish@2", "HardSwish"}};
  for (const auto& [type, name] : renamed) table.same(type, name);
  table.add("BitShift@2", [](Translation& t) {
    require(name_of(t.dtype(0)).starts_with("uint"), "ONNX shifts only unsigned integers");
    t.out(t.op("BitShift", t.inputs(), t.pass("direction")));
  });
  table.add("Celu@2", [](Translation& t) {
    t.out(t.op("CastLike",
               {t.op("Celu", {t.cast(t.in(0), DType::float32)}, t.pass("alpha")), t.in(0)}));
  });
  table.same("Remainder@2", "Mod", "fmod");
  for (const char* name : {"And", "Or", "Xor", "Not"}) {
    table.add(concat(name, "@2"), [=](Translation& t) {
      t.out(t.op(concat(t.value(0) && t.dtype(0) != DType::boolean ? "Bitwise" : "", name),
                 t.inputs()));
    });
  }
  table.add("Pow", translate_power);
  table.add("Sqr", [](Translation& t) { t.out(t.op("Mul", {t.in(0), t.in(0)})); });
  table.add("Scale", [](Translation& t) {
    t.out(t.op("Mul", {t.in(0), t.like(t.real("scale"), t.in(0))}));
  });
  table.add("Swish@2", [](Translation& t) {
    const float alpha = t.real("alpha");
    t.out(t.op(
        "Mul",
        {t.in(0), t.op("Sigmoid",
                       {alpha == 1 ? t.in(0) : t.op("Mul", {t.in(0), t.like(alpha, t.in(0))})})}));
  });
  table.add("Gelu", [](Translation& t) {
    t.out(t.op("Gelu", {t.in(0)},
               {{"approximate", std::string(t.flag("fast_gelu") ? "tanh" : "none")}}));
  });
  table.add("WeightedSum", [](Translation& t) {
    NameList terms;
    for (int i = 0; i < t.input_count(); i += 2)
      terms.push_back(t.op("Mul", {t.in(i), t.scalar_at(i + 1)}));
    t.out(t.op("Sum", terms));
  });
  for (const char* name : {"Clip", "Clip@2"}) table.add(name, translate_clip);
  for (const char* name : {"Cast", "Cast@2"}) table.add(name, translate_cast);
  table.add("WidenFloats@2", translate_widening);
}

void add_reductions(Operators& table) {
  for (const char* name : {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"}) {
    table.add(concat(name, "@2"), [=](Translation& t) {
      t.out(t.op(name, {t.in(0), t.integers_at(1)}, t.pass("keepdims noop_with_empty_axes")));
    });
    table.add(name, [=](Translation& t) {
      const std::span axes = t.integers("axes");
      t.out(t.op(name, {t.in(0), axes.empty() ? "" : t.list({axes.begin(), axes.end()})},
                 t.pass("keepdims")));
    });
  }
  table.add("AveragedLoss", [](Translation& t) {
    t.out(t.op("ReduceMean", {t.in(0)}, {{"keepdims", 0}}));
  });
  table.same("ArgMax", "ArgMax", "axis keepdims");
  table.same("ArgMax@2", "ArgMax", "axis keepdims select_last_index");
  table.same("ArgMin@2", "ArgMin", "axis keepdims select_last_index");
  table.add("CumSum@2", [](Translation& t) {
    t.out(t.op("CumSum", {t.in(0), t.scalar_at(1)}, t.pass("exclusive reverse")));
  });
  table.add("TopK@2", [](Translation& t) {
    t.out(t.emit("TopK", {t.in(0), t.reshape(t.integers_at(1), {t.list({1})})}, 2,
                 t.pass("axis largest")));
  });
  table.add("TopK", [](Translation& t) {
    t.out(t.emit("TopK", {t.in(0), t.list({t.integer("k")})}, 2, t.pass("axis")));
  });
  table.same("Softmax@2", "Softmax", "axis");
  table.same("LogSoftmax@2", "LogSoftmax", "axis");
  for (const char* name : {"Softmax", "SoftmaxWithLoss"})
    table.add(name, [](Translation& t) { t.out(softmax_of_rows(t)); });
  for (const char* name : {"LayerNorm", "LayerNorm@2"}) table.add(name, translate_layer_norm);
  table.add("RMSNorm@2", [](Translation& t) {
    t.need_opset(23);
    t.out(t.op("RMSNormalization", t.inputs(), t.pass("axis epsilon")));
  });
}

}  // namespace

void add_arithmetic(Operators& table) {
  add_elementwise(table);
  add_reductions(table);
  for (const char* name : {"MatMul@2", "BatchMatMul"}) table.add(name, translate_product);
  table.add("MatMul", translate_matrix_product);
  table.add("FC", translate_fc);
  table.add("DotProduct", [](Translation& t) { t.out(row_products(t, 0, 1)); });
  table.add("CosineSimilarity", translate_cosine);
  table.same("Einsum@2", "Einsum", "equation");
  table.same("Det@2", "Det");

  table.add("QuantizeLinear@2", translate_quantize, [](const Node& node) {
    return !node.has("bits") && (!node.has("to") || !is_floating(named_dtype(node)));
  });
  table.same("DequantizeLinear@2", "DequantizeLinear", "axis block_size");
  table.same("DynamicQuantizeLinear@2", "DynamicQuantizeLinear");
  table.same("MatMulInteger@2", "MatMulInteger");
  table.add("MatMulNBits@2", [](Translation& t) {
    t.need_domain("com.microsoft", 1);
    t.out(t.op("com.microsoft::MatMulNBits", {t.in(0), t.in(1), t.in(2), t.in(3), "", t.in(4)},
               t.pass("K N accuracy_level bits block_size")));
  });
}

}  // namespace opdock::onnx_writer
