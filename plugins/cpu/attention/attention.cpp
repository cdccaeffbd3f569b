// The definitions of Attention and of its gradient.
#include "attention/settings.hpp"
#include "attention/spelt_out.hpp"
#include "compute/dtypes.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

// Returns the shapes of the result and of the scores.
std::pair<Shape, Shape> check_attention(const InferContext& c) {
  const AttentionSettings settings(c);
  const Heads q = settings.of(c, kQueries);
  const Heads k = settings.of(c, kKeys);
  const Heads v = settings.of(c, kValues);
  require(agree(Shape{q.batch, q.size}, {k.batch, k.size}) &&
              agree(Shape{k.batch, k.count, k.length}, {v.batch, v.count, v.length}) &&
              k.count != 0 &&
              (q.count == kUnknown || k.count == kUnknown || q.count % k.count == 0),
          "the queries ", c.shape(kQueries), ", keys ", c.shape(kKeys), " and values ",
          c.shape(kValues), " do not fit each other");
  const Shape scores{q.batch, q.count, q.length, k.length};
  if (c.has_input(kMask)) {
    const Shape mask = c.shape(kMask);
    bool fits = mask.rank() >= 1 && mask.rank() <= 4;
    for (int axis = 0; fits && axis < mask.rank(); ++axis) {
      const int64_t whole = scores[4 - mask.rank() + axis];
      fits = agree(mask[axis], whole) ||
             (axis + 1 < mask.rank() ? mask[axis] == 1
                                     : mask[axis] < whole && !settings.is_plain_softmax);
    }
    require(fits, "the mask ", mask, " does not fit the scores ", scores);
  }
  if (c.has_input(kKeyCounts)) c.expect_count(kKeyCounts, q.batch, "one for each of the batch");
  if (c.has_input(kFirstPositions) && c.input(kFirstPositions).count() != 1)
    c.expect_count(kFirstPositions, q.batch, "one for each of the batch, or one for all");
  if (c.has_input(kFactor)) c.expect_count(kFactor, 1, "one number");
  const Heads y = settings.result(c);
  return {y.are_joined && !settings.has_flat_result(c) ? Shape{y.batch, y.length, y.count, y.size}
                                                       : y.shape(),
          scores};
}

void infer_attention(const InferContext& c) {
  const auto [result, scores] = check_attention(c);
  c.output(0, c.dtype(kQueries), result);
  c.output(1, c.dtype(kQueries), scores);
}

void expand_attention(const Expansion& e) {
  if (e.has_kernel() && e.output_count() == 1) return;
  e.infer();
  if (e.input(kQueries).dtype() != DType::float32 || e.device() != "cpu" || e.output_count() > 1)
    return spell_out_attention(e);
  Names inputs = e.inputs();
  for (const int input : {kKeys, kValues})
    inputs[input] = converted(e, e.in(input), DType::float32);
  if (e.has_input(kMask)) inputs[kMask] = additive_mask(e, e.in(kMask), DType::float32);
  if (inputs == e.inputs()) return spell_out_attention(e);
  e.outputs(e.emit("Attention@2", inputs, 1, {}, true));
}

struct TiledAttention : AttentionSettings {
  explicit TiledAttention(const KernelSetup& setup)
      : AttentionSettings(setup), may_round(setup.allows_bfloat16()) {}
  void run(const RunContext& c) const { attend(c, *this, may_round); }

  bool may_round;
};

struct TiledAttentionBackward : AttentionSettings {
  explicit TiledAttentionBackward(const KernelSetup& setup) : AttentionSettings(setup) {}
  void run(const RunContext& c) const { attend_backward(c, *this); }
};

void infer_attention_backward(const InferContext& c) {
  require(c.has_input(kResultGradient), "it needs dY");
  require(!c.has_input(kKeyExtent) && !c.has_input(kValueExtent), "a store has no gradient");
  c.expect_shape(kResultGradient, check_attention(c).first);
  require(c.output_count() <= kMask || (c.has_input(kMask) && is_floating(c.dtype(kMask))),
          "only a mask of floats has a gradient");
  for (int input = 0; input < c.output_count(); ++input) c.output_like(input, input);
}

void expand_attention_backward(const Expansion& e) {
  const bool suits_tiles = e.output_count() <= kMask && e.real("softcap") <= 0;
  if (suits_tiles && e.has_kernel()) return;
  e.infer();
  if (suits_tiles && e.device() == "cpu") {
    if (e.has_input(kMask) && e.input(kMask).dtype() == DType::boolean) {
      Names inputs = e.inputs();
      inputs[kMask] = additive_mask(e, e.in(kMask), DType::float32);
      return e.outputs(e.emit("AttentionBackward@2", inputs, e.output_count(), {}, true));
    }
    if (compute_wider(e, wider_float)) return;
  }
  spell_out_attention_backward(e);
}

void differentiate_attention(const GradientContext& g) {
  require(g.output_count() == 1 || !g.has_gradient(1), "its scores have no gradient");
  Names inputs = g.inputs();
  inputs.resize(kResultGradient, "");
  inputs.push_back(g.output_gradient(0));
  Names gradients{g.input_gradient(kQueries), g.input_gradient(kKeys), g.input_gradient(kValues)};
  if (g.input_count() > kMask && g.wants(kMask)) gradients.push_back(g.input_gradient(kMask));
  g.emit("AttentionBackward@2", inputs, gradients);
}

void declare_attention(Definition& definition) {
  definition.input("Q", "batch x heads x queries x size, or batch x queries x (heads x size).")
      .input("K", "In either of those forms. Neighbouring heads of Q may share one.")
      .input("V", "As many heads and positions as K.")
      .input("mask",
             "It broadcasts to batch x heads x queries x keys, and hides the keys beyond its last "
             "axis. Floats are added, and false hides.",
             kSkippable)
      .input("key_counts", "For each of the batch, how many keys count.", kSkippable)
      .input("first_positions",
             "Where the queries start among the keys. By default they end with the keys that "
             "count, or else start at 0.",
             kSkippable)
      .input("factor", "One number that multiplies the scale.", kSkippable)
      .input("key_extent", "If K is a store, its extent as for ReadState.", kSkippable | kShapeOnly)
      .input("value_extent", "The same for V.", kSkippable | kShapeOnly)
      .attribute("heads", 0, "How many a Q of rank 3 has.")
      .optional("key_heads", AttributeType::integer, "The same for K and V; `heads` by default.")
      .optional("scale", AttributeType::real, "1 / sqrt(size) by default.")
      .attribute("causal", 0, "A query sees no key after its own position.")
      .attribute("left_window", -1, "A query sees so many keys before its position; -1 is all.")
      .attribute("right_window", -1, "The same after it.")
      .attribute("softcap", 0.0,
                 "If positive, a score s becomes softcap tanh(s / softcap) before the mask.")
      .attribute(
          "scores", 0,
          "Which to give: 0 the products, 1 after the cap, 2 after the masks, 3 the weights.")
      .attribute("join_heads", 0, "Y has rank 3, whatever Q has.")
      .attribute(
          "plain_softmax", 0,
          "As with Softmax, a query that sees no key gives NaN, and the mask must span all keys.")
      .attribute("nan_to_zero", 0, "Weights that are NaN count as 0.")
      .attribute("by_position", 0,
                 "Bits for Q, K, V and Y, from the lowest: with rank 4, it has its positions "
                 "before its heads.");
}

}  // namespace

void add_attention(Registry& r) {
  r.define("Attention@2",
           "softmax(scale Q K^T + mask) V for each head. A query that sees no key gives zeros.")
      .with(declare_attention)
      .output("Y", "In the form of Q, with the size of V.")
      .output("scores", "batch x heads x queries x keys. Asking for them is slow.", kOptional)
      .expand(expand_attention)
      .infer(infer_attention)
      .gradient(differentiate_attention);
  r.kernel<TiledAttention>(
      "Attention@2", {kFloat32, kFloat32, kFloat32, kFloat32, kIndex, kIndex, kFloat32, kAnyDType});

  r.define("AttentionBackward@2", "The gradients of Attention, whose scores it computes again.")
      .with(declare_attention)
      .input("dY", "The gradient of the result. It must be given.", kOptional)
      .output("dQ", "The gradient of Q.")
      .output("dK", "The gradient of K.")
      .output("dV", "The gradient of V.")
      .output("dmask", "The gradient of a mask of floats. Asking for it is slow.", kOptional)
      .expand(expand_attention_backward)
      .infer(infer_attention_backward);
  r.kernel<TiledAttentionBackward>(
      "AttentionBackward@2", {kFloat32, kFloat32, kFloat32, kFloat32, kIndex, kIndex, kFloat32});

  r.define("SplitHeads@2", "Gives each attention head an axis of its own.")
      .input("X", "batch x length x (heads x size). A tensor of rank 4 stays as it is.")
      .output("Y", "batch x heads x length x size.")
      .attribute("heads", 0, "How many a tensor of rank 3 has.")
      .expand([](const Expansion& e) { e.output(0, split_heads(e, e.in(0), e.integer("heads"))); });
}

}  // namespace opdock::cpu
