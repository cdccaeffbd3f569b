// The definition of Attention, and its expansion for all that the tiled kernel does not serve.
#include "attention/settings.hpp"
#include "attention/state.hpp"
#include "compute/dtypes.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

void infer_attention(const InferContext& c) {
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
  c.output(0, c.dtype(kQueries),
           y.are_joined && !settings.has_flat_result(c) ? Shape{y.batch, y.length, y.count, y.size}
                                                        : y.shape());
  c.output(1, c.dtype(kQueries), scores);
}

const char* additive_mask(const Expansion& e, const char* mask, DType dtype) {
  if (e.value(mask).dtype() != DType::boolean) return converted(e, mask, dtype);
  return e.compute("Where@2", {mask, scalar(e, 0, dtype), scalar(e, kHidden, dtype)});
}

// Every step is rounded to the queries' dtype, as ONNX's own definition has it.
class SpeltOutAttention : AttentionSettings {
 public:
  explicit SpeltOutAttention(const Expansion& e)
      : AttentionSettings(e), e_(e), dtype_(e.input(kQueries).dtype()) {}

  void emit() const {
    const char* q = split_heads(e_, swapped(e_.in(kQueries), kQueries), heads);
    if (e_.has_input(kFactor))
      q = op("Mul", q, op("Reshape", converted(e_, e_.in(kFactor), dtype_), e_.list({})));
    const char* k = for_each_query_head(kKeys, q);
    const char* root = op(
        "Sqrt", scale ? scalar(e_, std::abs(*scale), DType::float32)
                      : op("Reciprocal@2", op("Sqrt", converted(e_, size(q, 3), DType::float32))));
    root = converted(e_, root, dtype_);
    std::array<const char*, 4> stages{};
    stages[0] = e_.compute(
        "MatMul@2",
        {op("Mul", q, scale.value_or(1) < 0 ? op("Negative", root) : root), op("Mul", k, root)},
        {{"trans_b", 1}});
    const char* cap = scalar(e_, softcap, dtype_);
    stages[1] = softcap > 0 ? op("Mul", op("Tanh", op("Div", stages[0], cap)), cap) : stages[0];
    stages[2] = with_masks(stages[1]);
    stages[3] = op("Softmax@2", stages[2]);
    if (!is_plain_softmax) {
      const char* is_blind =
          op("EQ@2", op("ReduceMax@2", stages[2], e_.list({3})), scalar(e_, kHidden, dtype_));
      stages[3] = e_.compute("Where@2", {is_blind, scalar(e_, 0, dtype_), stages[3]});
    }
    if (turns_nan_to_zero)
      stages[3] = e_.compute("Where@2",
                             {op("EQ@2", stages[3], stages[3]), stages[3], scalar(e_, 0, dtype_)});
    const char* y = op("MatMul@2", stages[3], for_each_query_head(kValues, q));
    e_.output(0, has_flat_result(e_) ? join_heads(e_, y) : swapped(y, kResultBit));
    require(e_.integer("scores") >= 0 && e_.integer("scores") < 4,
            "'scores' should be from 0 to 3");
    e_.output(1, stages[e_.integer("scores")]);
  }

 private:
  const char* op(const char* type, const char* x) const { return e_.compute(type, {x}); }
  const char* op(const char* type, const char* a, const char* b) const {
    return e_.compute(type, {a, b});
  }
  const char* size(const char* blob, int64_t axis) const {
    return e_.compute("Shape", {blob}, {{"axes", Shape{axis}}});
  }
  const char* swapped(const char* blob, int bit) const {
    return is_by_position(bit) && e_.value(blob).rank() == 4
               ? e_.compute("Transpose", {blob}, {{"axes", Shape{0, 2, 1, 3}}})
               : blob;
  }
  const char* count_to(const char* end) const {
    return e_.compute("Range@2", {e_.list({0}), end, e_.list({1})});
  }

  const char* for_each_query_head(int input, const char* q) const {
    const char* own = e_.in(input);
    if (e_.has_input(extent_of(input))) own = op(kReadState, own, e_.in(extent_of(input)));
    own = split_heads(e_, swapped(converted(e_, own, dtype_), input), key_heads);
    const char* group = op("Div", size(q, 1), size(own, 1));
    return e_.compute("Gather", {own, op("Div", count_to(size(q, 1)), group)}, {{"axis", 1}});
  }

  const char* with_masks(const char* scores) const {
    const char* keys = size(scores, 3);
    if (e_.has_input(kMask)) {
      const char* mask = additive_mask(e_, e_.in(kMask), dtype_);
      const char* pads = op("Mul", op("Sub", keys, size(mask, -1)), e_.list({0, 1}));
      scores = op("Add", scores,
                  e_.compute("Pad@2", {mask, pads, scalar(e_, kHidden, dtype_), e_.list({-1})}));
    }
    const auto by_sample = [&](int input) {
      return op("Reshape", converted(e_, e_.in(input), DType::int64), e_.list({-1, 1, 1, 1}));
    };
    const auto keep = [&](const char* is_seen) {
      scores = op("Add", scores, additive_mask(e_, is_seen, dtype_));
    };
    const char* columns = count_to(keys);
    const char* positions = op("Reshape", count_to(size(scores, 2)), e_.list({-1, 1}));
    if (e_.has_input(kFirstPositions)) {
      positions = op("Add", positions, by_sample(kFirstPositions));
    } else if (e_.has_input(kKeyCounts)) {
      positions = op("Add", positions, op("Sub", by_sample(kKeyCounts), size(scores, 2)));
    }
    if (e_.has_input(kKeyCounts)) keep(op("LT@2", columns, by_sample(kKeyCounts)));
    if (left >= 0) keep(op("GE@2", columns, op("Sub", positions, e_.list({left}))));
    if (right >= 0) keep(op("LE@2", columns, op("Add", positions, e_.list({right}))));
    return scores;
  }

  const Expansion& e_;
  DType dtype_;
};

void expand_attention(const Expansion& e) {
  if (e.has_kernel() && e.output_count() == 1) return;
  e.infer();
  if (e.input(kQueries).dtype() != DType::float32 || e.device() != "cpu" || e.output_count() > 1)
    return SpeltOutAttention(e).emit();
  Names inputs = e.inputs();
  for (const int input : {kKeys, kValues})
    inputs[input] = converted(e, e.in(input), DType::float32);
  if (e.has_input(kMask)) inputs[kMask] = additive_mask(e, e.in(kMask), DType::float32);
  if (inputs != e.inputs()) e.outputs(e.emit("Attention@2", inputs, 1, {}, true));
}

struct TiledAttention : AttentionSettings {
  explicit TiledAttention(const KernelSetup& setup)
      : AttentionSettings(setup), may_round(setup.allows_bfloat16()) {}
  void run(const RunContext& c) const { attend(c, *this, may_round); }

  bool may_round;
};

}  // namespace

void add_attention(Registry& r) {
  r.define("Attention@2",
           "softmax(scale Q K^T + mask) V for each head. A query that sees no key gives zeros.")
      .input("Q", "batch x heads x queries x size, or batch x queries x (heads x size).")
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
      .output("Y", "In the form of Q, with the size of V.")
      .output("scores", "batch x heads x queries x keys. Asking for them is slow.", kOptional)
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
                 "before its heads.")
      .expand(expand_attention)
      .infer(infer_attention);
  r.kernel<TiledAttention>(
      "Attention@2", {kFloat32, kFloat32, kFloat32, kFloat32, kIndex, kIndex, kFloat32, kAnyDType});

  r.define("SplitHeads@2", "Gives each attention head an axis of its own.")
      .input("X", "batch x length x (heads x size). A tensor of rank 4 stays as it is.")
      .output("Y", "batch x heads x length x size.")
      .attribute("heads", 0, "How many a tensor of rank 3 has.")
      .expand([](const Expansion& e) { e.output(0, split_heads(e, e.in(0), e.integer("heads"))); });
}

}  // namespace opdock::cpu
