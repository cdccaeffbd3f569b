// Operators that make a tensor from attributes or from random numbers.
#include "opdock/standard/fills.hpp"
#include "compute/conversion.hpp"
#include "compute/parallel.hpp"
#include "opdock/pattern.hpp"
#include "opdock/plugin.hpp"
#include "opdock/random.hpp"
#include "opdock/replacement.hpp"

namespace opdock::cpu {
namespace {

Definition& define_fill(Registry& r, const char* name, const char* doc) {
  return r.define(name, doc)
      .input("like", "Y takes its shape, or with input_as_shape the shape that it lists.",
             kOptional | kReadByInference)
      .output("Y", "The filled tensor.")
      .optional("shape", AttributeType::integers, "Without an input; a scalar by default.")
      .optional("extra_shape", AttributeType::integers, "More axes, after the input's.")
      .attribute("input_as_shape", 0, "The input is a list of dimensions.")
      .storage([](const StorageContext& c) {
        const bool reads_shape = !c.flag("input_as_shape") && !c.all_inputs(Storage::dense);
        return reads_shape ? Dispatch::sparse : c.dense_or_densify();
      })
      .no_gradient();
}

Shape fill_shape(const InferContext& c) {
  if (c.input_count() == 0) {
    require(c.integers("extra_shape").empty() && !c.flag("input_as_shape"),
            "extra_shape and input_as_shape need an input");
    return given_shape(c.integers("shape"));
  }
  require(c.integers("shape").empty(), "both an input and the attribute 'shape' are given");
  const Tensor like = c.input(0);
  Shape shape = like.shape();
  if (c.flag("input_as_shape")) {
    c.expect_integers(0);
    require(like.count() != kUnknown, "the length of '", c.input_name(0),
            "' must be known at planning");
    shape = like.has_contents() ? given_shape(integers_in(like))
                                : Shape::filled(like.count(), kUnknown);
  }
  return shape.append(given_shape(c.integers("extra_shape")));
}

class ConstantFill {
 public:
  explicit ConstantFill(const KernelSetup& setup) : value_(numbers(setup, "value")) {}

  static void infer(const InferContext& c) {
    const opd_attribute* value = numbers(c, "value");
    require(value == nullptr || value->count == 1, "the attribute 'value' should be one number");
    const DType implied =
        value != nullptr && holds_integers(*value) ? DType::int64 : DType::float32;
    c.output(0, c.has("dtype") ? dtype_attribute(c, "dtype") : implied, fill_shape(c));
  }

  void run(const RunContext& c) const {
    if (value_ == nullptr) return zero(c, c.output(0));
    visit(c.output(0).dtype(), [&]<class T>(T) {
      parallel_fill(c, c.out<T>(0), c.output(0).count(), number_at<T>(*value_, 0));
    });
  }

 private:
  const opd_attribute* value_;
};

class GivenTensorFill {
 public:
  explicit GivenTensorFill(const KernelSetup& setup) : values_(numbers(setup, "values")) {}

  template <DType Default>
  static void infer(const InferContext& c) {
    const Shape shape = fill_shape(c);
    const opd_attribute* values = numbers(c, "values");
    const int64_t count = values == nullptr ? 0 : values->count;
    require(agree(count, shape.count()), count, " values do not fill the shape ", shape);
    c.output(0, c.has("dtype") ? dtype_attribute(c, "dtype") : Default, shape);
  }

  void run(const RunContext& c) const {
    visit(c.output(0).dtype(), [&]<class T>(T) {
      T* y = c.out<T>(0);
      for (int64_t i = 0; i < values_->count; ++i) y[i] = number_at<T>(*values_, i);
    });
  }

 private:
  const opd_attribute* values_;
};

template <DType Default>
void add_given_fill(Registry& r, const char* name) {
  define_fill(r, name, r.keep(concat("The given values, as ", Default, ".")))
      .optional("values", AttributeType::any, "In row-major order.")
      .optional("dtype", AttributeType::any, "Another dtype.")
      .from_cpu()
      .role(Default == DType::float32 ? OPD_ROLE_GIVEN_FILL : OPD_ROLE_NONE)
      .infer(GivenTensorFill::infer<Default>);
  r.kernel<GivenTensorFill>(name, {kAnyDType}).dense_and_sparse();
}

template <class T, class Draw>
void fill_randomly(const RunContext& c, const Draw& draw) {
  const RandomStream stream(c.seed());
  T* y = c.out<T>(0);
  for_each_row(c, c.output(0).count(), 4, [&](int64_t i) { y[i] = draw(stream, i); });
}

void fill_uniformly(const RunContext& c, float low, float high) {
  fill_randomly<float>(c, [=](const RandomStream& stream, int64_t i) {
    return low + (high - low) * stream.uniform(i);
  });
}

void fill_normally(const RunContext& c, float mean, float deviation) {
  fill_randomly<float>(c, [=](const RandomStream& stream, int64_t i) {
    return mean + deviation * stream.normal(i);
  });
}

struct UniformFill : UniformRange {
  using UniformRange::UniformRange;
  void run(const RunContext& c) const { fill_uniformly(c, low, high); }
};

struct UniformIntFill : IntegerRange {
  using IntegerRange::IntegerRange;
  void run(const RunContext& c) const {
    fill_randomly<int32_t>(c, [this](const RandomStream& stream, int64_t i) {
      return static_cast<int32_t>(low + static_cast<int64_t>(stream.below(i, high - low + 1)));
    });
  }
};

struct GaussianFill : NormalSettings {
  using NormalSettings::NormalSettings;
  void run(const RunContext& c) const { fill_normally(c, mean, deviation); }
};

void xavier_fill(const RunContext& c) {
  const float bound = xavier_bound(c.output(0).shape());
  fill_uniformly(c, -bound, bound);
}
void msra_fill(const RunContext& c) { fill_normally(c, 0, msra_deviation(c.output(0).shape())); }

template <DType Type, int LeastRank = 0>
void infer_random(const InferContext& c) {
  const Shape shape = fill_shape(c);
  require(shape.rank() >= LeastRank, "the shape ", shape, " should have at least rank ", LeastRank);
  c.output(0, Type, shape);
}

// Inference may read a fill's input, so a device would have to send it to the CPU, and wait. Every
// gradient starts with such a fill.
void fill_from_shapes(const RewriteContext& c) {
  const auto is_dense = [](const Tensor& like) { return like.storage() == Storage::dense; };
  const auto is_on_device = [](const Node& fill) {
    return fill.device() != "cpu" && !fill.flag("input_as_shape");
  };
  const Pattern pattern =
      Pattern::op({"ConstantFill"}, {Pattern::blob("like").with_value(is_dense)})
          .with_node(is_on_device)
          .named("fill");
  for_each_match(c, pattern, [&](const Match& match) {
    Replacement nodes(c);
    const char* shape = nodes.compute("Shape", {match.blob("like")});
    nodes.add("ConstantFill", {shape}, {match.blob("fill")}, {{"input_as_shape", 1}},
              match.node("fill"));
    nodes.replace(match.positions());
  });
}

}  // namespace

void add_fills(Registry& r) {
  r.rewrite<fill_from_shapes>(
      "cpu.fill_from_shapes",
      "On a device, gives ConstantFill its input's shape and not its elements.");
  define_fill(r, "ConstantFill", "One value everywhere.")
      .optional("value", AttributeType::any, "0 by default.")
      .optional("dtype", AttributeType::any, "By default float32, or int64 for an integer value.")
      .role(OPD_ROLE_FILL_LIKE)
      .infer(ConstantFill::infer);
  r.kernel<ConstantFill>("ConstantFill", {kAnyDType}).dense_and_sparse();

  add_given_fill<DType::float32>(r, "GivenTensorFill");
  add_given_fill<DType::float64>(r, "GivenTensorDoubleFill");
  add_given_fill<DType::int32>(r, "GivenTensorIntFill");
  add_given_fill<DType::int64>(r, "GivenTensorInt64Fill");
  add_given_fill<DType::boolean>(r, "GivenTensorBoolFill");

  define_fill(r, "UniformFill", "Uniform random numbers.")
      .attribute("min", 0.0, "The lower bound.")
      .attribute("max", 1.0, "The upper bound.")
      .random()
      .infer(infer_random<DType::float32>);
  r.kernel<UniformFill>("UniformFill", {kAnyDType}).dense_and_sparse();

  define_fill(r, "UniformIntFill", "Uniform random int32 numbers.")
      .attribute("min", 0, "The lowest.")
      .attribute("max", 1, "The highest.")
      .random()
      .infer(infer_random<DType::int32>);
  r.kernel<UniformIntFill>("UniformIntFill", {kAnyDType}).dense_and_sparse();

  define_fill(r, "GaussianFill", "Normal random numbers.")
      .attribute("mean", 0.0, "Of the normal distribution.")
      .attribute("std", 1.0, "The standard deviation.")
      .random()
      .infer(infer_random<DType::float32>);
  r.kernel<GaussianFill>("GaussianFill", {kAnyDType}).dense_and_sparse();

  define_fill(r, "XavierFill",
              "Uniform within sqrt(3 / fan_in), where fan_in is the size over axis 0.")
      .random()
      .infer(infer_random<DType::float32, 1>);
  r.kernel<xavier_fill>("XavierFill", {kAnyDType}).dense_and_sparse();

  define_fill(r, "MSRAFill",
              "Normal with the deviation sqrt(2 / fan_out), where fan_out is the size over axis 1.")
      .random()
      .infer(infer_random<DType::float32, 2>);
  r.kernel<msra_fill>("MSRAFill", {kAnyDType}).dense_and_sparse();
}

}  // namespace opdock::cpu
