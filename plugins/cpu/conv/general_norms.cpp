// Normalizations and activations for any dtype and rank. They expand to the first versions where
// those serve, and otherwise to arithmetic.
#include "compute/dtypes.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/broadcast.hpp"
#include "opdock/standard/lists.hpp"

namespace opdock::cpu {
namespace {

// Computes in the first input's dtype, or in float32 for a short float.
class Arithmetic {
 public:
  explicit Arithmetic(const Expansion& e) : e_(e), dtype_(wider_float(e.input(0).dtype())) {}

  bool is_float32() const { return dtype_ == DType::float32; }
  // An input for the first version `type`, which a device may have for short floats.
  const char* in(int input, const char* type) const {
    return converted(e_, e_.in(input), computing_dtype(e_, type, e_.input(0).dtype()));
  }
  const char* in(int input) const { return converted(e_, e_.in(input), dtype_); }
  const char* number(double value) const { return scalar(e_, value, dtype_); }
  const char* operator()(const char* type, const char* x) const { return e_.compute(type, {x}); }
  const char* operator()(const char* type, const char* a, const char* b) const {
    return e_.compute(type, {a, b});
  }
  // B has a value for each channel.
  const char* by_channel(const char* type, const char* a, const char* b) const {
    return e_.compute(type, {a, b}, {{"broadcast", 1}, {"axis", 1}});
  }
  const char* reduce(const char* type, const char* x, const Shape& axes, bool keeps = true) const {
    return e_.compute(type, {x, e_.list(axes)}, {{"keepdims", keeps}, {"noop_with_empty_axes", 1}});
  }
  const char* deviation(const char* variance) const {
    return (*this)("Sqrt", (*this)("Add", variance, number(e_.real("epsilon"))));
  }
  // Rounds to the dtype of an input.
  void output(int index, const char* blob, int like = 0) const {
    e_.output(index, converted(e_, blob, e_.input(like).dtype()));
  }

 private:
  const Expansion& e_;
  DType dtype_;
};

template <bool IsLog>
void expand_softmax(const Expansion& e) {
  const Arithmetic op(e);
  const int64_t axis = e.integer("axis");
  const bool is_half = e.input(0).dtype() == DType::float16;
  if (!IsLog && op.is_float32() && (!is_half || takes_as_it_is(e, "Softmax"))) {
    const char* rows = e.compute("MoveAxis@2", {op.in(0, "Softmax")}, {{"from", axis}, {"to", -1}});
    return op.output(0, e.compute("MoveAxis@2", {e.compute("Softmax", {rows}, {{"axis", -1}})},
                                  {{"from", -1}, {"to", axis}}));
  }
  const char* x = op.in(0);
  const char* shifted = op("Sub", x, op.reduce("ReduceMax@2", x, {axis}));
  const char* weights = op("Exp", shifted);
  const auto sum = [&](const char* terms) { return op.reduce("ReduceSum@2", terms, {axis}); };
  if (IsLog) {
    // The largest weight is 1, beside which small ones would be lost.
    const char* ones = op("Floor@2", weights);
    const char* rest = op("Add", sum(op("Sub", weights, ones)), op("Sub", sum(ones), op.number(1)));
    return op.output(0, op("Sub", shifted, op("Log1p@2", rest)));
  }
  if (!is_half) return op.output(0, op("Div", weights, sum(weights)));
  // ONNX defines the weights and their sum as float16. The sum is scaled so as not to overflow.
  const auto rounded = [&](const char* blob) {
    return converted(e, converted(e, blob, DType::float16), DType::float32);
  };
  weights = rounded(weights);
  const char* scale = op.number(4096);
  op.output(0, op("Div", weights, op("Mul", rounded(op("Div", sum(weights), scale)), scale)));
}

void expand_layer_norm(const Expansion& e) {
  const Arithmetic op(e);
  const Shape shape = e.input(0).shape();
  const int axis = canonical_axis(e.integer("axis"), shape.rank());
  const auto is_a_row = [&](int input) {
    return e.has_input(input) && agree(e.input(input).shape(), shape.slice(axis)) &&
           e.input(input).count() > 1;
  };
  const char* y = op.in(0);
  if (op.is_float32() && e.output_count() == 1) {
    const bool is_affine = is_a_row(1) && (is_a_row(2) || !e.has_input(2));
    const auto in = [&](int input) { return op.in(input, "LayerNorm"); };
    const auto bias = [&] {
      return e.has_input(2) ? in(2)
                            : converted(e, op("ConstantFill", op.in(1)), e.value(in(0)).dtype());
    };
    const Names inputs = is_affine ? Names{in(0), in(1), bias()} : Names{y};
    y = e.emit("LayerNorm", inputs, 3,
               {{"axis", axis}, {"epsilon", e.real("epsilon")}, {"elementwise_affine", is_affine}})
            .front();
    if (is_affine) return op.output(0, y);
  } else {
    const Shape axes = axis_range(axis, shape.rank());
    const char* mean = op.reduce("ReduceMean@2", y, axes);
    const char* centred = op("Sub", y, mean);
    const char* inverse =
        op("Reciprocal@2", op.deviation(op.reduce("ReduceMean@2", op("Sqr", centred), axes)));
    y = op("Mul", centred, inverse);
    e.output(1, converted(e, mean, DType::float32));
    e.output(2, converted(e, inverse, DType::float32));
  }
  if (e.has_input(1)) y = op("Mul", y, op.in(1));
  op.output(0, e.has_input(2) ? op("Add", y, op.in(2)) : y);
}

void expand_batch_norm(const Expansion& e) {
  const Arithmetic op(e);
  const int rank = e.input(0).rank();
  const bool trains = e.flag("training_mode");
  require(trains || e.output_count() == 1, "it has running statistics to give only in training");
  const char* x = op.in(0);
  if (!trains && op.is_float32() && rank >= 2 && e.input(1).rank() == 1) {
    return op.output(
        0, e.compute("SpatialBN", {op.in(0, "SpatialBN"), op.in(1), op.in(2), op.in(3), op.in(4)},
                     {{"is_test", 1}, {"epsilon", e.real("epsilon")}}));
  }
  const Shape axes = Shape{0}.append(axis_range(2, rank));
  const char* mean = trains ? op.reduce("ReduceMean@2", x, axes, false) : op.in(3);
  const char* centred = op.by_channel("Sub", x, mean);
  const char* variance =
      trains ? op.reduce("ReduceMean@2", op("Sqr", centred), axes, false) : op.in(4);
  op.output(
      0, op.by_channel("Add",
                       op.by_channel("Mul", centred, op("Div", op.in(1), op.deviation(variance))),
                       op.in(2)));
  const double kept = e.real("momentum");
  for (int o = 1; o < e.output_count(); ++o) {
    op.output(o,
              op("Add", op("Mul", op.in(2 + o), op.number(kept)),
                 op("Mul", o == 1 ? mean : variance, op.number(1 - kept))),
              2 + o);
  }
}

void expand_instance_norm(const Expansion& e) {
  const Arithmetic op(e);
  const std::initializer_list<Setting> epsilon{{"epsilon", e.real("epsilon")}};
  if (op.is_float32())
    return op.output(
        0, e.compute("InstanceNorm", {op.in(0, "InstanceNorm"), op.in(1), op.in(2)}, epsilon));
  const char* standard = e.emit("LayerNorm@2", {op.in(0)}, 1, {{"axis", 2}}, true).front();
  op.output(0, op.by_channel("Add", op.by_channel("Mul", standard, op.in(1)), op.in(2)));
}

void expand_lrn(const Expansion& e) {
  const Arithmetic op(e);
  const int64_t size = e.integer("size");
  const char* x = op.in(0);
  if (op.is_float32() && size % 2 == 1 && e.input(0).rank() == 4) {
    return op.output(0, e.compute("LRN", {op.in(0, "LRN")},
                                  {{"size", size},
                                   {"alpha", e.real("alpha")},
                                   {"beta", e.real("beta")},
                                   {"bias", e.real("bias")}}));
  }
  require(size > 0, "the size should be positive, but is ", size);
  const char* squares =
      e.compute("Reshape", {op("Sqr", x), e.list({0, 0, -1})}, {{"allow_zero", 0}});
  const char* means =
      e.compute("AveragePool@2", {e.compute("ExpandDims", {squares}, {{"dims", Shape{1}}})},
                {{"kernel_shape", Shape{size, 1}},
                 {"pads", Shape{(size - 1) / 2, 0, size / 2, 0}},
                 {"count_include_pad", 1}});
  const char* base = op("Add", op("Mul", op("ResizeLike", means, x), op.number(e.real("alpha"))),
                        op.number(e.real("bias")));
  op.output(0, op("Div", x, op("Pow@2", base, op.number(e.real("beta")))));
}

void expand_prelu(const Expansion& e) {
  const Arithmetic op(e);
  const Tensor x = e.input(0);
  const Tensor slope = e.input(1);
  require(slope.rank() <= x.rank() &&
              agree(BroadcastRule::as_numpy(x.shape(), slope.shape()).result, x.shape()),
          "the slope ", slope.shape(), " does not broadcast to ", x.shape());
  const int channel_axis = slope.rank() - x.rank() + 1;
  const bool is_by_channel =
      slope.is_constant() && x.rank() >= 2 && channel_axis <= 1 &&
      (slope.count() == 1 || (channel_axis >= 0 && slope.dim(channel_axis) == slope.count()));
  const char* wide = op.in(0);
  if (op.is_float32() && is_by_channel) return op.output(0, op("PRelu", wide, op.in(1)));
  op.output(
      0, e.compute("Where@2", {op("LT@2", wide, op.number(0)), op("Mul", wide, op.in(1)), wide}));
}

void expand_clip(const Expansion& e) {
  const Arithmetic op(e);
  const char* y = op.in(0);
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  std::array<float, 2> bounds{-kInfinity, kInfinity};
  bool is_known = op.is_float32();
  for (const int input : {1, 2}) {
    if (!is_known || !e.has_input(input)) continue;
    const Tensor bound = e.value(op.in(input));
    is_known = bound.count() == 1 && bound.has_contents();
    if (is_known) bounds[input - 1] = *bound.data<float>();
  }
  if (is_known && bounds[0] <= bounds[1])
    return op.output(0, e.compute("Clip", {y}, {{"min", bounds[0]}, {"max", bounds[1]}}));
  const auto bound = [&](int input) { return op("Reshape", op.in(input), e.list({})); };
  if (e.has_input(1)) y = op("Maximum@2", y, bound(1));
  op.output(0, e.has_input(2) ? op("Minimum@2", y, bound(2)) : y);
}

Definition& define_form(Registry& r, const char* name, const char* doc, const char* input,
                        void (*expand)(const Expansion&)) {
  return r.define(name, doc)
      .input("X", input)
      .output("Y", "The shape and dtype of X.")
      .expand(expand);
}

}  // namespace

void add_general_norms(Registry& r) {
  constexpr const char* kAny = "Any shape.";
  constexpr const char* kImages = "N x C x extent.";
  constexpr const char* kEachChannel = "One for each channel.";
  const auto declare_epsilon = [](Definition& d) {
    d.attribute("epsilon", 1e-5, "Added to the variance.");
  };
  define_form(r, "Softmax@2", "exp(x) over the sum of exp along one axis.", kAny,
              expand_softmax<false>)
      .infer([](const InferContext& c) { c.output_like(0, 0); })
      .attribute("axis", -1, "That axis.");
  define_form(r, "LogSoftmax@2", "The logarithm of Softmax, without underflow.", kAny,
              expand_softmax<true>)
      .attribute("axis", -1, "The axis that is summed over.");
  define_form(r, "LayerNorm@2", "Standardises each row, and then scales and shifts it.", kAny,
              expand_layer_norm)
      .input("scale", "It broadcasts to X.", kSkippable)
      .input("bias", "Likewise.", kSkippable)
      .output("mean", "float32, with the rank of X.", kOptional)
      .output("inverse_std", "Likewise.", kOptional)
      .attribute("axis", -1, "Everything from this axis on is one row.")
      .with(declare_epsilon);
  define_form(r, "BatchNorm@2", "Each channel is standardised, and then scaled and shifted.",
              kImages, expand_batch_norm)
      .input("scale", kEachChannel)
      .input("bias", kEachChannel)
      .input("mean", "The running mean.")
      .input("var", "The running variance.")
      .output("new_mean", "In training: the running mean after this batch.", kOptional)
      .output("new_var", "Likewise, with the batch's biased variance.", kOptional)
      .with(declare_epsilon)
      .attribute("momentum", 0.9, "The share of the running statistics that is kept.")
      .attribute("training_mode", 0, "Use the batch's own statistics.");
  define_form(r, "InstanceNorm@2",
              "Each channel of each image is standardised, and then scaled and shifted.", kImages,
              expand_instance_norm)
      .input("scale", kEachChannel)
      .input("bias", kEachChannel)
      .with(declare_epsilon);
  define_form(r, "LRN@2",
              "x over (bias + alpha mean(x^2))^beta, where the mean is over nearby channels.",
              kImages, expand_lrn)
      .required("size", AttributeType::integer, "How many channels; an odd one out comes after.")
      .attribute("alpha", 1e-4, "The factor on the mean.")
      .attribute("beta", 0.75, "The exponent.")
      .attribute("bias", 1.0, "Added to the base.");
  define_form(r, "PRelu@2", "x, or below zero x times a slope.", kAny, expand_prelu)
      .input("slope", "It broadcasts to X.");
  define_form(r, "Clip@2", "x, kept within two bounds. If they cross, the upper one wins.", kAny,
              expand_clip)
      .input("min", "One number.", kSkippable)
      .input("max", "One number.", kSkippable);
}

}  // namespace opdock::cpu
