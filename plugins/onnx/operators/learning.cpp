// The optimizers of ai.onnx.preview.training, and the operators of ai.onnx.ml that only compare or
// select.
#include "lowering.hpp"

namespace opdock::onnx {
namespace {

// a x + b y
Blob blend(Lowering& l, double a, const Blob& x, double b, const Blob& y) {
  return l.op("Add", {l.op("Mul", {x, l.like(a, x)}), l.op("Mul", {y, l.like(b, y)})});
}

// x - rate direction
Blob descend(Lowering& l, const Blob& x, const Blob& rate, const Blob& direction) {
  return l.op("Sub", {x, l.op("Mul", {direction, l.cast_like(rate, x)})});
}

Blob over_root(Lowering& l, const Blob& x, const Blob& squares) {
  const Blob epsilon = l.like(l.real("epsilon", 1e-6F), x);
  return l.op("Div", {x, l.op("Add", {l.op("Sqrt", {squares}), epsilon})});
}

Blob float64(Lowering& l, double number) { return l.scalar(number, DType::float64); }

Blob after_first_step(Lowering& l, const Blob& factor) {
  return l.op("Where@2", {l.op("GT@2", {l.in(1), l.whole(0)}), factor, float64(l, 1)});
}

// The inputs are the rate, the step's number, all tensors, all gradients and then each kind of
// state. `update` takes a tensor, its gradient with the decay added, and its states, and gives the
// new tensor and states.
template <class Update>
void update_each(Lowering& l, size_t state_kinds, const Update& update) {
  const size_t given = l.inputs(2).size();
  const size_t count = given / (2 + state_kinds);
  require(count > 0 && given == count * (2 + state_kinds), "it should have a gradient and ",
          state_kinds, " state(s) for each tensor");
  for (size_t i = 0; i < count; ++i) {
    const Blob& x = l.in(2 + i);
    Blobs states;
    for (size_t kind = 0; kind < state_kinds; ++kind)
      states.push_back(l.in(2 + (2 + kind) * count + i));
    const Blobs results =
        update(x, blend(l, l.real("norm_coefficient", 0), x, 1, l.in(2 + count + i)), states);
    for (size_t kind = 0; kind < results.size(); ++kind) l.out(kind * count + i, results[kind]);
  }
}

void lower_adagrad(Lowering& l) {
  const Blob slowdown =
      blend(l, 1, float64(l, 1), l.real("decay_factor", 0), l.cast(l.in(1), DType::float64));
  const Blob rate = l.op("Div", {l.cast(l.in(0), DType::float64), slowdown});
  update_each(l, 1, [&](const Blob& x, const Blob& gradient, const Blobs& states) {
    const Blob squares = l.op("Add", {states[0], l.op("Sqr", {gradient})});
    return Blobs{descend(l, x, rate, over_root(l, gradient, squares)), squares};
  });
}

void lower_adam(Lowering& l) {
  const double alpha = l.real("alpha", 0.9F);
  const double beta = l.real("beta", 0.999F);
  const auto share_seen = [&](double decay) {
    return l.op("Sub", {float64(l, 1),
                        l.op("Pow@2", {float64(l, decay), l.cast(l.in(1), DType::float64)})});
  };
  const Blob correction = l.op("Div", {l.op("Sqrt", {share_seen(beta)}), share_seen(alpha)});
  const Blob rate = l.op("Mul", {l.cast(l.in(0), DType::float64), after_first_step(l, correction)});
  update_each(l, 2, [&](const Blob& x, const Blob& gradient, const Blobs& states) {
    const Blob mean = blend(l, alpha, states[0], 1 - alpha, gradient);
    const Blob squares = blend(l, beta, states[1], 1 - beta, l.op("Sqr", {gradient}));
    const Blob moved = descend(l, x, rate, over_root(l, mean, squares));
    const Blob kept = l.like(1.0 - l.real("norm_coefficient_post", 0), x);
    return Blobs{l.op("Mul", {moved, kept}), mean, squares};
  });
}

void lower_momentum(Lowering& l) {
  const bool is_nesterov = l.choice("mode", {"standard", "nesterov"}) == 1;
  const float alpha = l.attribute("alpha", AttributeProto::kFloat).floats.front();
  const Blob beta =
      after_first_step(l, float64(l, l.attribute("beta", AttributeProto::kFloat).floats.front()));
  update_each(l, 1, [&](const Blob& x, const Blob& gradient, const Blobs& states) {
    const Blob velocity =
        blend(l, alpha, states[0], 1, l.op("Mul", {gradient, l.cast_like(beta, x)}));
    const Blob direction = is_nesterov ? blend(l, 1, gradient, alpha, velocity) : velocity;
    return Blobs{descend(l, x, l.in(0), direction), velocity};
  });
}

// A vector counts as one row.
void lower_feature_extractor(Lowering& l) {
  const Blob y = l.gather(l.in(0), l.reshape(l.in(1), {-1}), -1);
  l.out(l.branch(
      l.has_rank(y, 1), [&] { return Blobs{l.unsqueeze(y, {0})}; }, [&] { return Blobs{y}; }));
}

void lower_binarizer(Lowering& l) {
  const Blob x = l.cast(l.in(0), DType::float64);
  l.out(l.cast_like(l.op("GT@2", {x, float64(l, l.real("threshold", 0))}), l.in(0)));
}

}  // namespace

void add_learning(Operators& table) {
  table.add("ai.onnx.preview.training::Adagrad", Operators::kMany, lower_adagrad);
  table.add("ai.onnx.preview.training::Adam", Operators::kMany, lower_adam);
  table.add("ai.onnx.preview.training::Momentum", Operators::kMany, lower_momentum);
  table.add("ai.onnx.ml::ArrayFeatureExtractor", 2, lower_feature_extractor);
  table.add("ai.onnx.ml::Binarizer", 1, lower_binarizer);
}

}  // namespace opdock::onnx
