// Products with quantized factors. On the CPU, constant weights go to kernels that keep them small.
// The rest is computed as the definitions spell it.
#include "compute/dtypes.hpp"
#include "compute/parallel.hpp"
#include "conv/general_gradients.hpp"
#include "conv/sliding.hpp"
#include "fused/names.hpp"
#include "opdock/plugin.hpp"
#include "simd/integer_product.hpp"

namespace opdock::cpu {
namespace {

bool are_constant(const Expansion& e, std::initializer_list<int> inputs) {
  return std::ranges::all_of(inputs,
                             [&](int i) { return !e.has_input(i) || e.input(i).is_constant(); });
}

void require_bytes(const Expansion& e) {
  for (int i = 0; i < e.input_count(); ++i) {
    const DType dtype = e.has_input(i) ? e.input(i).dtype() : DType::int8;
    require(dtype == DType::int8 || dtype == DType::uint8, "'", e.in(i),
            "' should be int8 or uint8, but is ", dtype);
    require(i < 2 || !e.has_input(i) || dtype == e.input(i - 2).dtype(), "'", e.in(i),
            "' should have the dtype of its factor");
  }
}

void expand_integer_product(const Expansion& e) {
  if (e.has_kernel()) return;
  require_bytes(e);
  if (e.device() == "cpu" && are_constant(e, {1, 3}) && e.input(1).rank() == 2 &&
      e.input(1).count() > 0 &&
      (!e.has_input(2) || (e.input(2).count() == 1 && e.input(2).rank() <= 1)) &&
      (!e.has_input(3) || e.input(3).rank() <= 1)) {
    return e.output(0, e.compute(kIntegerProduct, {e.in(0), e.in(1), "", e.in(2), e.in(3)}));
  }
  const auto centred = [&](int input) {
    const char* values = converted(e, e.in(input), DType::int32);
    if (!e.has_input(2 + input)) return values;
    const char* zero_point = converted(e, e.in(2 + input), DType::int32);
    if (input == 0 && e.input(2).rank() == 1 && e.input(0).rank() > 1)
      zero_point = e.compute("ExpandDims", {zero_point}, {{"dims", Shape{1}}});
    return e.compute("Sub", {values, zero_point});
  };
  e.output(0, e.compute("MatMul@2", {centred(0), centred(1)}));
}

// Null unless the CPU's kernel for constant filters serves it.
const char* fused_integer_conv(const Expansion& e) {
  const Tensor w = e.input(1);
  if (e.device() != "cpu" || !are_constant(e, {1, 3}) || w.rank() != 4 || e.input(0).rank() != 4 ||
      !has_integer_kernel(w, e.integer("group")) || (e.has_input(2) && e.input(2).count() != 1) ||
      (e.has_input(3) && e.input(3).rank() > 1)) {
    return nullptr;
  }
  const SlidingSettings settings(e, 2);
  if (!settings.has_fixed_pads()) return nullptr;
  const Sliding window = settings.over(e.input(0).shape().slice(2), w.shape().slice(2));
  const std::vector<int64_t> pads = window.pads();
  const char* y =
      e.compute(kIntegerConv, {e.compute("NCHW2NHWC", {e.in(0)}), e.in(1), "", e.in(2), e.in(3)},
                {{"kernels", window.all(&WindowAxis::kernel)},
                 {"strides", window.all(&WindowAxis::stride)},
                 {"dilations", window.all(&WindowAxis::dilation)},
                 {"pads", pads},
                 {"group", e.integer("group")}});
  return e.compute("NHWC2NCHW", {y});
}

void expand_integer_conv(const Expansion& e) {
  if (e.has_kernel()) return;
  require_bytes(e);
  if (const char* y = fused_integer_conv(e)) return e.output(0, y);
  const auto centred = [&](int input) {
    const char* values = converted(e, e.in(input), DType::int32);
    return e.has_input(2 + input)
               ? e.compute("Sub", {values, converted(e, e.in(2 + input), DType::int32)},
                           {{"broadcast", 1}, {"axis", 0}})
               : values;
  };
  e.outputs(e.emit("Conv@2", {centred(0), centred(1)}, 1, {}, true));
}

enum BlockInput { kBlockA, kBlockB, kBlockScales, kBlockZeroPoints, kBlockBias };

// B as N x K floats.
const char* dequantized_blocks(const Expansion& e, Names inputs) {
  const int64_t n = e.integer("N");
  const int64_t k = e.integer("K");
  const int64_t bits = e.integer("bits");
  const int64_t block = e.integer("block_size");
  inputs.resize(kBlockBias, "");
  const auto by_row = [&](int input) {
    return e.compute("Reshape", {inputs[input], e.list({n, -1})});
  };
  const auto unpacked = [&](int input, int64_t count) {
    return e.compute("Slice@2", {e.compute("UnpackBits@2", {by_row(input)}, {{"bits", bits}}),
                                 e.list({0}), e.list({count}), e.list({1})});
  };
  const char* codes = unpacked(kBlockB, k);
  const char* scales = converted(e, by_row(kBlockScales), DType::float32);
  const char* zero_points = nullptr;
  if (*inputs[kBlockZeroPoints] == '\0') {
    zero_points = e.compute(
        "Expand@2", {scalar(e, 1U << (bits - 1), DType::uint8), e.compute("Shape", {scales})});
  } else if (e.value(inputs[kBlockZeroPoints]).dtype() == DType::uint8) {
    zero_points = unpacked(kBlockZeroPoints, ceil_div(k, block));
  } else {
    zero_points = converted(e, by_row(kBlockZeroPoints), DType::float32);
  }
  return e.compute("DequantizeLinear@2", {codes, scales, zero_points}, {{"block_size", block}});
}

void expand_block_product(const Expansion& e) {
  const int64_t n = e.integer("N");
  const int64_t k = e.integer("K");
  const int64_t bits = e.integer("bits");
  const int64_t block = e.integer("block_size");
  require(n > 0 && k > 0 && block > 0, "N, K and block_size should be positive");
  const DType dtype = e.input(kBlockA).dtype();
  if (e.has_kernel()) return;
  if (e.device() == "cpu" && bits == 4 && block % kBlockDepth == 0 &&
      are_constant(e, {kBlockB, kBlockScales, kBlockZeroPoints}) &&
      e.input(kBlockScales).count() == dim_product(n, ceil_div(k, block)) &&
      (!e.has_input(kBlockZeroPoints) || e.input(kBlockZeroPoints).dtype() == DType::uint8)) {
    const auto floats = [&](int input) {
      return e.has_input(input) ? converted(e, e.in(input), DType::float32) : "";
    };
    if (const char* scales = floats(kBlockScales); e.value(scales).is_constant()) {
      const char* y = e.compute(
          kBlockProduct,
          {floats(kBlockA), e.in(kBlockB), scales, "", e.in(kBlockZeroPoints), floats(kBlockBias)},
          {{"K", k}, {"block_size", block}, {"accuracy_level", e.integer("accuracy_level")}});
      return e.output(0, converted(e, y, dtype));
    }
  }
  const char* weights = dequantized_blocks(e, e.inputs());
  const char* y = e.compute("MatMul@2", {converted(e, e.in(kBlockA), DType::float32), weights},
                            {{"trans_b", 1}});
  if (e.has_input(kBlockBias))
    y = e.compute("Add", {y, converted(e, e.in(kBlockBias), DType::float32)});
  e.output(0, converted(e, y, dtype));
}

struct UnpackBits {
  explicit UnpackBits(const Node& node) : bits(node.integer("bits")) {
    require(bits == 2 || bits == 4 || bits == 8, "bits should be 2, 4 or 8, but is ", bits);
  }

  void run(const RunContext& c) const {
    const auto* x = c.in<uint8_t>(0);
    auto* y = c.out<uint8_t>(0);
    for_each_row(c, c.input(0).count(), 1, [&](int64_t at) {
      for (int64_t i = 0; i < 8 / bits; ++i)
        y[at * (8 / bits) + i] = static_cast<uint8_t>(x[at] >> (i * bits) & ((1 << bits) - 1));
    });
  }

  int64_t bits;
};

// The weights are widened for each step anew, which keeps no more than one matrix in floats.
void differentiate_block_product(const Backward& b) {
  const char* dy = converted(b, b.dy(), DType::float32);
  if (b.wants(kBlockA)) {
    const char* weights =
        dequantized_blocks(b, {"", b.x(kBlockB), b.x(kBlockScales), b.x(kBlockZeroPoints)});
    b.give(kBlockA, b.cast(b.product(dy, false, weights, false)));
  }
  if (b.wants(kBlockBias)) b.give(kBlockBias, b.sum_like(b.dy(), b.x(kBlockBias)));
}

// The gradient of a quantized tensor is float32.
void differentiate_integer_product(const Backward& b) {
  const auto centred = [&](int input) {
    if (!b.is_given(2 + input)) return b.cast(b.x(input));
    const char* zero_point = b.cast(b.x(2 + input));
    if (input == 0 && b.rank(zero_point) == 1 && b.rank(b.x()) > 1)
      zero_point = b("ExpandDims", zero_point, b.list({1}));
    return b("Sub", b.cast(b.x(input)), zero_point);
  };
  b.outputs(b.emit("MatMulGradient@2", {centred(0), centred(1), b.y(), b.dy()}, b.output_count(),
                   {{"forward_inputs", 2}, {"wanted", b.integers("wanted")}}));
}

}  // namespace

void add_quantized_products(Registry& r) {
  r.define("MatMulInteger@2", "The exact products of A and B, each less its zero point, in int32.")
      .input("A", "int8 or uint8, as for MatMul.")
      .input("B", "Likewise.")
      .input("a_zero_point", "One for all, or one for each row; 0 by default.", kSkippable)
      .input("b_zero_point", "One for all, or one for each column.", kSkippable)
      .output("Y", "int32.")
      .expand(expand_integer_product)
      .gradient(backward<differentiate_integer_product>, inputs_at({0, 1}));

  r.define("ConvInteger@2", "The exact convolution of X and W, each less its zero point, in int32.")
      .input("X", "int8 or uint8, as for Conv.")
      .input("W", "Likewise.")
      .input("x_zero_point", "One number; 0 by default.", kSkippable)
      .input("w_zero_point", "One for all, or one for each filter.", kSkippable)
      .output("Y", "int32.")
      .with(SlidingSettings::declare)
      .attribute("group", 1, "Channels and filters are split into this many groups.")
      .expand(expand_integer_conv)
      .gradient(backward<differentiate_integer_conv>, inputs_at({0}));

  r.define(
       "MatMulNBits@2",
       "A times the transpose of a matrix that is quantized in blocks along its rows, plus a bias.")
      .input("A", "Its last axis has K elements.")
      .input("B", "N rows of whole blocks, packed into uint8 from the low bits up.")
      .input("scales", "One for each block.")
      .input("zero_points",
             "One for each block, packed row by row or as floats; half the range by default.",
             kSkippable)
      .input("bias", "N values.", kSkippable)
      .output("Y", "The shape of A, with N on the last axis.")
      .required("K", AttributeType::integer, "The length of a row of B.")
      .required("N", AttributeType::integer, "The number of its rows.")
      .required("block_size", AttributeType::integer, "So many neighbours share a scale.")
      .attribute("bits", 4, "Of each weight: 2, 4 or 8.")
      .attribute("accuracy_level", 0, "4 allows A to be quantized to int8, block by block.")
      .expand(expand_block_product)
      .gradient(backward<differentiate_block_product>, inputs_at({kBlockA, kBlockBias}));

  r.define("UnpackBits@2",
           "Gives each field of a few bits a byte of its own, from the low bits up.")
      .input("X", "uint8, with at least one axis.")
      .output("Y", "uint8, with a longer last axis.")
      .required("bits", AttributeType::integer, "Of a field: 2, 4 or 8.")
      .infer([](const InferContext& c) {
        const int64_t length = dim_product(c.input(0).dim(-1), 8 / UnpackBits(c).bits);
        c.output(0, DType::uint8, c.shape(0).with(c.input(0).rank() - 1, length));
      })
      .no_gradient();
  r.kernel<UnpackBits>("UnpackBits@2", {DType::uint8});
}

}  // namespace opdock::cpu
