// QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear.
#include <cmath>

#include "compute/conversion.hpp"
#include "compute/dtypes.hpp"
#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/backward.hpp"
#include "simd/quantization.hpp"

namespace opdock::cpu {
namespace {

void check_scales(const InferContext& c) {
  const Shape x = c.shape(0);
  const int64_t block = c.integer("block_size");
  require(block >= 0, "block_size is negative");
  if (c.has_input(2)) c.expect_count(2, c.input(1).count(), "one for each scale");
  if (agree(c.input(1).count(), 1)) return;
  const int axis = canonical_axis(c.integer("axis"), x.rank());
  if (block == 0)
    return c.expect_count(1, x[axis], "one for each index of the axis, or one for all");
  c.expect_shape(1, x.with(axis, x[axis] == kUnknown ? kUnknown : ceil_div(x[axis], block)));
}

template <bool Quantizes>
class LinearMapping {
 public:
  explicit LinearMapping(const KernelSetup& setup)
      : axis_(setup.integer("axis")), block_(setup.integer("block_size")) {
    const DType dtype = (Quantizes ? setup.output(0) : setup.input(0)).dtype();
    loop_ = Quantizes ? quantize_loop(dtype) : dequantize_loop(dtype);
    if (setup.has_input(2)) to_floats_ = cast_loop(setup.input(2).dtype(), DType::float32);
    if (!Quantizes) return;
    const int64_t bits = setup.has("bits") ? setup.integer("bits") : 8 * size_of(dtype);
    require(bits >= 1 && bits <= 8 * size_of(dtype), dtype, " does not hold ", bits, " bits");
    least_ = is_unsigned(dtype) ? 0 : -std::ldexp(1.0F, static_cast<int>(bits) - 1);
    most_ = least_ + std::ldexp(1.0F, static_cast<int>(bits)) - 1;
  }

  void run(const RunContext& c) const {
    const Tensor x = c.input(0);
    const MutableTensor y = c.output(0);
    const int64_t scales = c.input(1).count();
    auto* zero_points = c.scratch<float>(scales);
    c.has_input(2) ? to_floats_(c.input(2).bytes(), zero_points, scales)
                   : void(std::fill_n(zero_points, scales, 0.0F));
    const auto convert = [&](int64_t at, int64_t count, int64_t scale, bool repeats) {
      loop_(x.bytes() + at * size_of(x.dtype()),
            {c.in<float>(1) + scale, zero_points + scale, repeats, least_, most_},
            y.bytes() + at * size_of(y.dtype()), count);
    };
    if (scales == 1)
      return c.parallel_for(x.count(), kGrain, [&](int64_t begin, int64_t end) {
        convert(begin, end - begin, 0, true);
      });
    const int axis = canonical_axis(axis_, x.rank());
    const int64_t length = x.dim(axis);
    const int64_t inner = x.shape().count(axis + 1);
    const int64_t blocks = block_ == 0 ? 0 : ceil_div(length, block_);
    if (inner > 1) {
      return for_each_row(c, x.count() / inner, inner, [&](int64_t row) {
        convert(
            row * inner, inner,
            block_ == 0 ? row % length : (row / length * blocks + row % length / block_) * inner,
            block_ == 0);
      });
    }
    for_each_row(c, x.count() / length, length, [&](int64_t row) {
      if (block_ == 0) convert(row * length, length, 0, false);
      for (int64_t b = 0; b < blocks; ++b)
        convert(row * length + b * block_, std::min(block_, length - b * block_), row * blocks + b,
                true);
    });
  }

 private:
  int64_t axis_;
  int64_t block_;
  QuantizationLoop loop_;
  CastLoop to_floats_ = nullptr;
  float least_ = 0;
  float most_ = 0;
};

void infer_quantize(const InferContext& c) {
  check_scales(c);
  DType dtype = c.has_input(2) ? c.dtype(2) : DType::uint8;
  if (c.has("to")) dtype = dtype_attribute(c, "to");
  c.output(0, dtype, c.shape(0));
}

// The kernels compute in float32.
template <bool Quantizes>
void expand_mapping(const Expansion& e) {
  if (e.has_kernel()) return;
  e.infer();
  Names inputs = e.inputs();
  for (int i = Quantizes ? 0 : 1; i < 2; ++i) inputs[i] = converted(e, inputs[i], DType::float32);
  if (inputs == e.inputs()) return;
  e.output(0, converted(e, e.emit(e.abi()->type, inputs, 1, {}, true).front(),
                        e.value(e.output_name(0)).dtype()));
}

void quantize_dynamically(const RunContext& c) {
  const float* x = c.in<float>(0);
  const int64_t count = c.input(0).count();
  auto* ranges = c.scratch<FloatRange>(ceil_div(count, kGrain));
  c.parallel_for(count, kGrain, [&](int64_t begin, int64_t end) {
    ranges[begin / kGrain] = range_with_zero(x + begin, end - begin);
  });
  const FloatRange range = range_with_zero(&ranges->least, 2 * ceil_div(count, kGrain));
  const float scale = range.most == range.least ? 1 : (range.most - range.least) / 255;
  const float zero_point = std::nearbyint(std::clamp(0 - range.least / scale, 0.0F, 255.0F));
  *c.out<float>(1) = scale;
  *c.out<uint8_t>(2) = cast_element<uint8_t>(zero_point);
  const QuantizationLoop loop = quantize_loop(DType::uint8);
  c.parallel_for(count, kGrain, [&](int64_t begin, int64_t end) {
    loop(x + begin, {&scale, &zero_point, true, 0, 255}, c.out<uint8_t>(0) + begin, end - begin);
  });
}

constexpr const char* kStraightThrough = "the gradient passes straight through the rounding";

// The scales and zero points are constants, and gradients pass straight through the rounding. That
// of a quantized tensor is float32.
const char* scaled_by(const Backward& b, const char* gradient, const char* scale) {
  return b.emit("DequantizeLinear@2", {converted(b, gradient, DType::float32), scale}, 1, {}, true)
      .front();
}

void differentiate_dequantize(const Backward& b) {
  b.give(0, scaled_by(b, b.dy(), converted(b, b.x(1), DType::float32)));
}

// What the range has cut off gets none.
void differentiate_quantize(const Backward& b) {
  const char* scale = converted(b, b.x(1), DType::float32);
  const char* inverse = b("Reciprocal@2", scale);
  const char* back = b.emit("DequantizeLinear@2", {b.y(), scale, b.x(2)}, 1, {}, true).front();
  const char* error = scaled_by(b, b("Sub", back, converted(b, b.x(), DType::float32)), inverse);
  const char* is_inside = b("LE@2", b("Abs", error), scalar(b, 0.501, DType::float32));
  b.give(0, converted(b,
                      b("Where@2", is_inside, scaled_by(b, b.dy(), inverse),
                        scalar(b, 0, DType::float32)),
                      b.value(b.x()).dtype()));
}

template <bool Quantizes>
Definition& define_mapping(Registry& r, const char* name, const char* doc) {
  const DTypes quantized = kBytes | DType::int16 | DType::uint16 | kFloat32 | kInt32;
  r.kernel<LinearMapping<Quantizes>>(name, {Quantizes ? kFloat32 : quantized, kFloat32, quantized});
  return r.define(name, doc)
      .input("X", "Any shape.")
      .input("scale", "One for all, one for each index of `axis`, or one for each block along it.")
      .input("zero_point", "One for each scale; 0 by default.", kSkippable)
      .attribute("axis", 1, "The axis along which the scales change.")
      .attribute("block_size", 0, "If positive, so many neighbours on that axis share a scale.")
      .expand(expand_mapping<Quantizes>)
      .gradient(backward < Quantizes ? differentiate_quantize : differentiate_dequantize >,
                inputs_at({0}))
      .exempt("finite_differences", kStraightThrough);
}

}  // namespace

void add_linear_quantization(Registry& r) {
  define_mapping<true>(r, "QuantizeLinear@2",
                       "X / scale, rounded to the nearest even, plus the zero point, and kept "
                       "within the dtype's range.")
      .output("Y", "The dtype of the zero point, or uint8.")
      .optional("to", AttributeType::text, "Another dtype. float32 is neither rounded nor bounded.")
      .optional("bits", AttributeType::integer, "Keep within the range of so many bits.")
      .infer(infer_quantize);
  define_mapping<false>(r, "DequantizeLinear@2", "(X - zero point) scale.")
      .output("Y", "The dtype of the scale.")
      .infer([](const InferContext& c) {
        check_scales(c);
        c.output(0, c.dtype(1), c.shape(0));
      });

  r.define("DynamicQuantizeLinear@2",
           "Quantizes to uint8, with the scale that just covers 0 and all of X.")
      .input("X", "Any shape.")
      .output("Y", "uint8.")
      .output("scale", "A float32 scalar.")
      .output("zero_point", "A uint8 scalar.")
      .exempt("nan", "the range is that of the numbers, as uint8 has no NaN")
      .infer([](const InferContext& c) {
        c.output(0, DType::uint8, c.shape(0));
        c.output(1, DType::float32, {});
        c.output(2, DType::uint8, {});
      })
      .gradient([](const GradientContext& g) {
        g.emit_plain("Div", {g.output_gradient(0), g.output(1)}, {g.input_gradient(0)});
      })
      .exempt("finite_differences", kStraightThrough);
  r.kernel<quantize_dynamically>("DynamicQuantizeLinear@2", {kFloat32});
}

}  // namespace opdock::cpu
