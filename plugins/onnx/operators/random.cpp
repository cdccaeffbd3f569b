// Operators that draw random numbers. They take the session's seed, and not their own.
#include "lowering.hpp"

namespace opdock::onnx {
namespace {

Blob uniform(Lowering& l, const Blob& shape, float low = 0, float high = 1) {
  return l.op("UniformFill", {shape}, {{"input_as_shape", 1}, {"min", low}, {"max", high}});
}

void give_drawn(Lowering& l, const Blob& drawn) {
  l.out(l.has("dtype") || !l.has_input(0)
            ? l.cast(drawn, element_type(l.integer("dtype", kFloatType)).held)
            : l.cast_like(drawn, l.in(0)));
}

Blob drawn_shape(Lowering& l) {
  return l.has_input(0) ? l.op("Shape", {l.in(0)})
                        : l.list(l.attribute("shape", AttributeProto::kInts).ints);
}

void lower_normal(Lowering& l) {
  give_drawn(
      l, l.op("GaussianFill", {drawn_shape(l)},
              {{"input_as_shape", 1}, {"mean", l.real("mean", 0)}, {"std", l.real("scale", 1)}}));
}

void lower_uniform(Lowering& l) {
  give_drawn(l, uniform(l, drawn_shape(l), l.real("low", 0), l.real("high", 1)));
}

// A sample is the number of classes whose running sum of probabilities a uniform number reaches.
void lower_multinomial(Lowering& l) {
  const Blob sums =
      l.op("CumSum@2", {l.op("Softmax@2", {l.cast(l.in(0), DType::float64)}), l.whole(1)});
  const Blob bounds =
      l.unsqueeze(l.op("Div", {sums, l.op("ReduceMax@2", {sums, l.list({1})})}), {1});
  const Blob draws =
      uniform(l, l.join({l.sizes(l.in(0), {0}), l.list({l.integer("sample_size", 1), 1})}, 0));
  const Blob reached = l.cast(l.op("GE@2", {l.cast(draws, DType::float64), bounds}), DType::int64);
  l.out(l.cast(l.op("ReduceSum@2", {reached, l.list({2})}, {{"keepdims", 0}}),
               element_type(l.integer("dtype", 6)).held));
}

void lower_dropout(Lowering& l) {
  const Blob& x = l.in(0);
  const auto keep_all = [&] {
    return Blobs{x, l.op("Expand@2", {l.opset() < 10 ? l.like(1, x) : l.scalar(1, DType::boolean),
                                      l.op("Shape", {x})})};
  };
  const auto drop_some = [&] {
    const Blob ratio =
        l.has_input(1) ? l.cast(l.in(1), DType::float32) : l.scalar(0.5, DType::float32);
    const Blob is_kept = l.op("GE@2", {uniform(l, l.op("Shape", {x})), ratio});
    const Blob share = l.cast_like(l.op("Sub", {l.like(1, ratio), ratio}), x);
    return Blobs{l.op("Where@2", {is_kept, l.op("Div", {x, share}), l.like(0, x)}), is_kept};
  };
  l.out(l.has_input(2) ? l.branch(l.in(2), drop_some, keep_all) : keep_all());
}

}  // namespace

void add_random(Operators& table) {
  table.add("RandomNormal", 0, lower_normal);
  table.add("RandomNormalLike", 1, lower_normal);
  table.add("RandomUniform", 0, lower_uniform);
  table.add("RandomUniformLike", 1, lower_uniform);
  table.add("Bernoulli", 1, [](Lowering& l) {
    give_drawn(l, l.op("LT@2", {uniform(l, drawn_shape(l)), l.cast(l.in(0), DType::float32)}));
  });
  table.add("Multinomial", 1, lower_multinomial);
  table.add("Dropout", 3, lower_dropout);
}

}  // namespace opdock::onnx
