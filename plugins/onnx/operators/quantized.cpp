// Quantized operators, of the default domain and those that ONNX Runtime's quantizer writes.
#include "lowering.hpp"

namespace opdock::onnx {
namespace {

// `to` is null where the result has the dtype of the zero point.
void quantize_to(Lowering& l, const ElementType* to, Blobs inputs) {
  Arguments arguments = l.pass("axis block_size");
  if (to != nullptr) arguments.emplace_back("to", to->held_name());
  if (to != nullptr && to->is_short() && !to->is_short_float())
    arguments.emplace_back("bits", to->bits);
  Blob y = l.op("QuantizeLinear@2", std::move(inputs), std::move(arguments));
  if (to != nullptr && to->is_short_float())
    y = l.op("RoundToFormat@2", {y}, l.pass("saturate", {{"format", to->name}}));
  l.out(0, y, to);
}

void lower_quantize(Lowering& l) {
  quantize_to(l,
              l.flag("output_dtype") ? &element_type(l.integer("output_dtype")) : l.short_type(2),
              l.inputs());
}

void lower_dequantize(Lowering& l) {
  const Blob y = l.op("DequantizeLinear@2", l.inputs(), l.pass("axis block_size"));
  l.out(l.flag("output_dtype") ? l.cast(y, element_type(l.integer("output_dtype")).held) : y);
}

void lower_dequantize_packed(Lowering& l) {
  const ElementType& to = element_type(l.integer("output_dtype", kFloatType));
  require(!to.is_short() && to.held_name().find("float") != Text::npos,
          "its output_dtype should be float16, bfloat16, float32 or float64");
  l.out(l.cast(l.op("DequantizePacked@2", {l.in(0)}, l.pass("format shape")), to.held));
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

// A vector of scales or zero points for the left factor has one for each row.
Blob by_row(Lowering& l, const Blob& x) {
  return l
      .branch(
          l.op("And@2", {l.has_rank(x, 1), l.op("GT@2", {l.op("Size", {x}), l.whole(1)})}),
          [&] { return Blobs{l.unsqueeze(x, {1})}; }, [&] { return Blobs{x}; })
      .front();
}

Blob scaled_product(Lowering& l, const Blob& product, const Blob& a_scale, const Blob& b_scale) {
  return l.op(
      "Mul",
      {l.cast(product, DType::float32),
       l.op("Mul", {l.cast(by_row(l, a_scale), DType::float32), l.cast(b_scale, DType::float32)})});
}

Blob integer_product(Lowering& l, const Blob& a, const Blob& b) {
  return l.op("MatMulInteger@2", {a, b, l.optional(2), l.optional(5)});
}

// Each factor and the result may be of a float8 type, whatever the others are.
void lower_linear_matmul(Lowering& l) {
  const auto is_float8 = [&](size_t factor) {
    return l.short_type(factor) != nullptr || l.short_type(factor + 2) != nullptr;
  };
  const auto centred = [&](const Blob& x, const Blob& zero_point) {
    return l.op("Sub", {l.cast(x, DType::float32), l.cast(zero_point, DType::float32)});
  };
  const Blob product =
      is_float8(0) || is_float8(3)
          ? l.op("MatMul@2", {centred(l.in(0), by_row(l, l.in(2))), centred(l.in(3), l.in(5))})
          : integer_product(l, l.in(0), l.in(3));
  const Blob y = scaled_product(l, product, l.in(1), l.in(4));
  if (l.short_type(7) == nullptr) return give_quantized(l, y, 6);
  quantize_to(l, l.short_type(7), {y, l.in(6), l.in(7)});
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

// Only the chosen rows of the table are dequantized. Its elements are of a 4-bit integer type, or
// of a short float type, or else uint8 with several weights in each.
class BlockGather {
 public:
  explicit BlockGather(Lowering& l)
      : l_(l),
        gather_axis_(l.integer("gather_axis", 0)),
        block_axis_(l.integer("quantize_axis", 1)),
        block_size_(l.integer("block_size", 128)),
        bits_(l.integer("bits", 4)),
        is_packed_(l.short_type(0) == nullptr),
        is_float_(!is_packed_ && l.short_type(0)->is_short_float()) {
    for (const int64_t axis : {gather_axis_, block_axis_})
      require(axis >= -kMaxRank && axis < kMaxRank, "the axis ", axis, " is out of range");
    require(is_float_ || bits_ == 2 || bits_ == 4 || bits_ == 8, "bits should be 2, 4 or 8");
    require(!is_packed_ || gather_axis_ == 0, "a table of uint8 needs gather_axis 0");
    require(!is_float_ || !l.has_input(3), "a table of floats takes no zero points");
    if (is_float_ && block_size_ == 0) block_size_ = INT64_MAX;
    require(block_size_ > 0, "block_size should be positive");
  }

  // An index that is out of range gives zeros.
  Blob result() const {
    const Blob zero = l_.whole(0);
    const Blob count = l_.sizes(l_.in(0), {gather_axis_});
    const Blob given = l_.cast(l_.reshape(l_.in(1), {-1}), DType::int64);
    const Blob rows =
        l_.op("Add", {given, l_.op("Where@2", {l_.op("LT@2", {given, zero}), count, zero})});
    const Blob is_inside =
        l_.op("And@2", {l_.op("GE@2", {rows, zero}), l_.op("LT@2", {rows, count})});
    const Blob y = from_rows(l_.op("Where@2", {is_inside, rows, zero}));

    const Blob before = l_.op("Shape", {y}, {{"end", gather_axis_}});
    const Blob after =
        l_.op("Shape", {y}, {{"start", gather_axis_ == -1 ? kMaxRank : gather_axis_ + 1}});
    const Blob ones = l_.op("Expand@2", {l_.whole(1), l_.op("Shape", {after})});
    const Blob is_kept = l_.reshape_to(is_inside, {l_.op("Shape", {rows}), ones});
    return l_.reshape_to(l_.op("Where@2", {is_kept, y, l_.like(0, y)}),
                         {before, l_.op("Shape", {l_.in(1)}), after});
  }

 private:
  // If the blocks lie along the gathered axis, each chosen row gets the scales of its own block.
  Blob from_rows(const Blob& rows) const {
    const auto along = [&] { return Blobs{dequantize(rows, blocks_of(rows), 1)}; };
    const auto across = [&] { return Blobs{dequantize(rows, rows, block_size_)}; };
    if ((gather_axis_ < 0) == (block_axis_ < 0))
      return (gather_axis_ == block_axis_ ? along() : across()).front();
    return l_.branch(l_.has_rank(l_.in(0), std::abs(gather_axis_ - block_axis_)), along, across)
        .front();
  }

  Blob blocks_of(const Blob& positions) const {
    return l_.op("Div", {positions, l_.whole(block_size_)});
  }

  Blob codes(size_t input, const Blob& rows) const {
    const Blob chosen = l_.gather(l_.in(input), rows, gather_axis_);
    return is_packed_ ? l_.op("UnpackBits@2", {chosen}, {{"bits", bits_}}) : chosen;
  }

  Blob dequantize(const Blob& rows, const Blob& scale_rows, int64_t block_size) const {
    const Blob x = codes(0, rows);
    if (is_float_) return scale_floats(x, scale_rows, block_size);
    const Blob scales = l_.gather(l_.in(2), scale_rows, gather_axis_);
    Blob zero_points;
    if (l_.has_input(3)) {
      zero_points = l_.slice(codes(3, scale_rows), l_.list({0}), l_.sizes(scales, {-1}), -1);
    } else if (is_packed_) {
      zero_points =
          l_.op("Expand@2", {l_.scalar(1 << (bits_ - 1), DType::uint8), l_.op("Shape", {scales})});
    }
    return l_.op("DequantizeLinear@2", {x, scales, zero_points},
                 {{"axis", block_axis_}, {"block_size", block_size}});
  }

  // Their scales may broadcast on any axis.
  Blob scale_floats(const Blob& x, const Blob& scale_rows, int64_t block_size) const {
    const Blob varies = l_.op("GT@2", {l_.sizes(l_.in(2), {gather_axis_}), l_.whole(1)});
    const Blob chosen =
        l_.gather(l_.in(2), l_.op("Where@2", {varies, scale_rows, l_.whole(0)}), gather_axis_);
    const Blob owners =
        l_.op("Div", {l_.count_to(l_.sizes(x, {block_axis_})), l_.whole(block_size)});
    const Blob scales = l_.cast(l_.gather(chosen, owners, block_axis_), DType::float32);
    return l_.cast_like(l_.op("Mul", {x, scales}), l_.in(2));
  }

  Lowering& l_;
  int64_t gather_axis_;
  int64_t block_axis_;
  int64_t block_size_;
  int64_t bits_;
  bool is_packed_;
  bool is_float_;
};

}  // namespace

void add_quantized(Operators& table) {
  for (const char* name : {"QuantizeLinear", "com.microsoft::QuantizeLinear"})
    table.add(name, 3, lower_quantize);
  for (const char* name : {"DequantizeLinear", "com.microsoft::DequantizeLinear"})
    table.add(name, 3, lower_dequantize);
  table.add("DequantizePacked", 1, lower_dequantize_packed);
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
  table.add("com.microsoft::GatherBlockQuantized", 4,
            [](Lowering& l) { l.out(BlockGather(l).result()); });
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
