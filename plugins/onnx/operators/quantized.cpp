// Quantized operators, of the default domain and those that ONNX Runtime's quantizer writes.
#include "lowering.hpp"

namespace opdock::onnx {
namespace {

void lower_quantize(Lowering& l) {
  const ElementType* to =
      l.flag("output_dtype") ? &element_type(l.integer("output_dtype")) : l.short_type(2);
  Arguments arguments = l.pass("axis block_size");
  if (to != nullptr) arguments.emplace_back("to", to->held_name());
  if (to != nullptr && to->is_short() && !to->is_short_float())
    arguments.emplace_back("bits", to->bits);
  Blob y = l.op("QuantizeLinear@2", l.inputs(), std::move(arguments));
  if (to != nullptr && to->is_short_float())
    y = l.op("RoundToFormat@2", {y}, l.pass("saturate", {{"format", to->name}}));
  l.out(0, y, to);
}

void lower_dequantize(Lowering& l) {
  const Blob y = l.op("DequantizeLinear@2", l.inputs(), l.pass("axis block_size"));
  l.out(l.flag("output_dtype") ? l.cast(y, element_type(l.integer("output_dtype")).held) : y);
}

// The values, their scale and their zero point are three inputs in a row.
Blob dequantized(Lowering& l, size_t first, int64_t axis = 1) {
  return l.op("DequantizeLinear@2",
              {l.in(first), l.cast(l.in(first + 1), DType::float32), l.optional(first + 2)},
              {{"axis", axis}});
}

// Without a zero point, the result has the dtype of the input `like`.
void give_quantized(Lowering& l, const Blob& y, size_t scale, size_t like = 0) {
  l.out(l.op("QuantizeLinear@2",
             {y, l.in(scale), l.has_input(scale + 1) ? l.in(scale + 1) : l.like(0, l.in(like))}));
}

// A vector of scales for the left factor has one for each row.
Blob scaled_product(Lowering& l, const Blob& product, const Blob& a_scale, const Blob& b_scale) {
  const Blob left =
      l.branch(
           l.op("And@2",
                {l.has_rank(a_scale, 1), l.op("GT@2", {l.op("Size", {a_scale}), l.whole(1)})}),
           [&] { return Blobs{l.unsqueeze(a_scale, {1})}; }, [&] { return Blobs{a_scale}; })
          .front();
  return l.op("Mul",
              {l.cast(product, DType::float32),
               l.op("Mul", {l.cast(left, DType::float32), l.cast(b_scale, DType::float32)})});
}

Blob integer_product(Lowering& l, const Blob& a, const Blob& b) {
  return l.op("MatMulInteger@2", {a, b, l.optional(2), l.optional(5)});
}

void lower_linear_matmul(Lowering& l) {
  require(l.short_type(0) == nullptr && l.short_type(3) == nullptr && l.short_type(7) == nullptr,
          "float8 factors are not supported");
  give_quantized(l, scaled_product(l, integer_product(l, l.in(0), l.in(3)), l.in(1), l.in(4)), 6);
}

void lower_quantized_gemm(Lowering& l) {
  const auto factor = [&](size_t input, Text flag) {
    return l.flag(flag) ? l.transpose(l.in(input), {1, 0}) : l.in(input);
  };
  Blob product = integer_product(l, factor(0, "transA"), factor(3, "transB"));
  if (l.has_input(6)) product = l.op("Add", {product, l.in(6)});
  const Blob y = scaled_product(
      l, product, l.op("Mul", {l.in(1), l.like(l.real("alpha", 1), l.in(1))}), l.in(4));
  l.has_input(7) ? give_quantized(l, y, 7) : l.out(y);
}

void give_with_bias(Lowering& l, const Blob& y, size_t bias) {
  l.out(l.has_input(bias) ? l.op("Add", {y, l.in(bias)}) : y);
}

void lower_dynamic_product(Lowering& l) {
  const Blobs a = l.emit("DynamicQuantizeLinear@2", {l.in(0)}, 3);
  give_with_bias(l,
                 scaled_product(l, l.op("MatMulInteger@2", {a[0], l.in(1), a[2], l.optional(3)}),
                                a[1], l.in(2)),
                 4);
}

constexpr const char* kConvWindow = "auto_pad dilations group kernel_shape pads strides";

void lower_linear_conv(Lowering& l) {
  const Blob bias = l.has_input(8) ? l.op("DequantizeLinear@2",
                                          {l.in(8), l.op("Mul", {l.in(1), l.in(4)})}, {{"axis", 0}})
                                   : "";
  give_quantized(
      l, l.op("Conv@2", {dequantized(l, 0), dequantized(l, 3, 0), bias}, l.pass(kConvWindow)), 6);
}

void lower_quantized_pool(Lowering& l) {
  const bool is_turned = l.flag("channels_last");
  const Blob x = dequantized(l, 0);
  const Blob y = l.op(concat(l.type().substr(Text("QLinear").size()), "@2"),
                      {is_turned ? l.move_axis(x, -1, 1) : x},
                      l.pass("auto_pad ceil_mode count_include_pad kernel_shape pads strides"));
  give_quantized(l, is_turned ? l.move_axis(y, 1, -1) : y, 3);
}

void lower_quantized_softmax(Lowering& l) {
  give_quantized(l,
                 l.op(l.integer("opset") < 13 ? "Softmax" : "Softmax@2", {dequantized(l, 0)},
                      {{"axis", l.integer("axis", -1)}}),
                 3);
}

void lower_quantized_concat(Lowering& l) {
  Blobs parts;
  for (size_t first = 2; l.has_input(first); first += 3) parts.push_back(dequantized(l, first));
  give_quantized(l, l.join(parts, l.integer("axis")), 0, 2);
}

// Its weights are stored transposed. The activations stay float, which is more exact.
void lower_quantized_lstm(Lowering& l) {
  const auto weights = [&](size_t input, size_t scale) {
    const auto by_gate = [&](size_t index) {
      return l.reshape(l.cast(l.in(index), DType::float32), {0, -1, 1});
    };
    return l.op("Mul", {l.op("Sub", {l.cast(l.transpose(l.in(input), {0, 2, 1}), DType::float32),
                                     by_gate(scale + 1)}),
                        by_gate(scale)});
  };
  l.out(l.emit("LSTM@2",
               {l.in(0), weights(1, 8), weights(2, 10), l.optional(3), l.optional(4), l.optional(5),
                l.optional(6), l.optional(7)},
               3,
               l.pass("activation_alpha activation_beta activations clip direction input_forget")));
}

// The data are either of a 4-bit type, or uint8 with several weights in each.
void lower_block_gather(Lowering& l) {
  require(l.integer("gather_axis", 0) == 0, "only gather_axis 0 is supported");
  const int64_t axis = l.integer("quantize_axis", 1);
  require(axis != 0, "quantize_axis 0 is not supported");
  const int64_t bits = l.integer("bits", 4);
  require(bits == 2 || bits == 4 || bits == 8, "bits should be 2, 4 or 8");
  const bool is_packed = l.short_type(0) == nullptr;
  const Blob rows = l.reshape(l.in(1), {-1});
  const auto codes = [&](size_t input) {
    const Blob chosen = l.gather(l.in(input), rows);
    return is_packed ? l.op("UnpackBits@2", {chosen}, {{"bits", bits}}) : chosen;
  };
  const Blob scales = l.gather(l.in(2), rows);
  Blob zero_points =
      l.has_input(3) ? l.slice(codes(3), l.list({0}), l.sizes(scales, {-1}), -1) : "";
  if (is_packed && !l.has_input(3))
    zero_points =
        l.op("Expand@2", {l.scalar(1 << (bits - 1), DType::uint8), l.op("Shape", {scales})});
  const Blob y = l.op("DequantizeLinear@2", {codes(0), scales, zero_points},
                      {{"axis", axis}, {"block_size", l.integer("block_size", 128)}});
  l.out(l.reshape_to(y, {l.op("Shape", {l.in(1)}), l.op("Shape", {y}, {{"start", 1}})}));
}

}  // namespace

void add_quantized(Operators& table) {
  for (const char* name : {"QuantizeLinear", "com.microsoft::QuantizeLinear"})
    table.add(name, 3, lower_quantize);
  for (const char* name : {"DequantizeLinear", "com.microsoft::DequantizeLinear"})
    table.add(name, 3, lower_dequantize);
  table.add("DynamicQuantizeLinear", 1,
            [](Lowering& l) { l.out(l.emit("DynamicQuantizeLinear@2", l.inputs(), 3)); });
  table.same("MatMulInteger", "MatMulInteger@2");
  table.same("ConvInteger", "ConvInteger@2", kConvWindow);
  table.add("QLinearMatMul", 8, lower_linear_matmul);
  table.add("QLinearConv", 9, lower_linear_conv);

  table.add("com.microsoft::MatMulNBits", 6, [](Lowering& l) {
    require(!l.has_input(4) && !l.flag("weight_prepacked"),
            "g_idx and prepacked weights are not supported");
    l.out(l.op("MatMulNBits@2", {l.in(0), l.in(1), l.in(2), l.optional(3), l.optional(5)},
               l.pass("K N accuracy_level bits block_size")));
  });
  table.add("com.microsoft::GatherBlockQuantized", 4, lower_block_gather);
  table.add("com.microsoft::DynamicQuantizeMatMul", 5, lower_dynamic_product);
  table.add("com.microsoft::MatMulIntegerToFloat", 7, [](Lowering& l) {
    const Blob sums = l.op("MatMulInteger@2", {l.in(0), l.in(1), l.optional(4), l.optional(5)});
    give_with_bias(l, l.cast_like(scaled_product(l, sums, l.in(2), l.in(3)), l.in(2)), 6);
  });
  table.add("com.microsoft::DynamicQuantizeLSTM", 12, lower_quantized_lstm);
  table.add("com.microsoft::QGemm", 9, lower_quantized_gemm);
  for (const char* name : {"com.microsoft::QLinearAdd", "com.microsoft::QLinearMul"}) {
    table.add(name, 8, [](Lowering& l) {
      give_quantized(
          l, l.op(l.type().substr(Text("QLinear").size()), {dequantized(l, 0), dequantized(l, 3)}),
          6);
    });
  }
  for (const char* name : {"com.microsoft::QLinearSigmoid", "com.microsoft::QLinearLeakyRelu"}) {
    table.add(name, 5, [](Lowering& l) {
      give_quantized(
          l, l.op(l.type().substr(Text("QLinear").size()), {dequantized(l, 0)}, l.pass("alpha")),
          3);
    });
  }
  for (const char* name :
       {"com.microsoft::QLinearAveragePool", "com.microsoft::QLinearGlobalAveragePool"})
    table.add(name, 5, lower_quantized_pool);
  table.add("com.microsoft::QLinearSoftmax", 5, lower_quantized_softmax);
  table.add("com.microsoft::QLinearConcat", Operators::kMany, lower_quantized_concat);
  table.add("com.microsoft::QLinearWhere", 9, [](Lowering& l) {
    give_quantized(l, l.op("Where@2", {l.in(0), dequantized(l, 1), dequantized(l, 4)}), 7, 1);
  });
}

}  // namespace opdock::onnx
