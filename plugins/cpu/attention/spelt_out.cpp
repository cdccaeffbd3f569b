#include "attention/spelt_out.hpp"

#include "attention/settings.hpp"
#include "attention/state.hpp"
#include "compute/dtypes.hpp"

namespace opdock::cpu {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

// Every step is rounded to the queries' dtype, as ONNX's own definition has it.
class SpeltOutAttention : AttentionSettings {
 public:
  explicit SpeltOutAttention(const Expansion& e)
      : AttentionSettings(e), e_(e), dtype_(e.input(kQueries).dtype()) {}

  void emit() {
    const Stages stages = weigh();
    const char* y = op("MatMul@2", stages[3], for_each_query_head(kValues, q_));
    e_.output(0, has_flat_result(e_) ? join_heads(e_, y) : swapped(y, kResultBit));
    require(e_.integer("scores") >= 0 && e_.integer("scores") < 4,
            "'scores' should be from 0 to 3");
    e_.output(1, stages[e_.integer("scores")]);
  }

  void emit_backward() {
    const auto product = [&](const char* a, bool trans_a, const char* b, bool trans_b) {
      return e_.compute("MatMul@2", {a, b}, {{"trans_a", trans_a}, {"trans_b", trans_b}});
    };
    const Stages stages = weigh();
    const char* dy = e_.in(kResultGradient);
    dy = split_heads(e_, swapped(dy, kResultBit), e_.value(q_).dim(1));
    const char* slopes = product(dy, false, for_each_query_head(kValues, q_), true);
    const char* mean = op("ReduceSum@2", op("Mul", slopes, stages[3]), e_.list({3}));
    const char* scores = op("Mul", stages[3], op("Sub", slopes, mean));
    if (e_.output_count() > kMask) give_mask(scores);
    if (softcap > 0) {
      const char* capped = op("Div", stages[1], scalar(e_, softcap, dtype_));
      scores = op("Mul", scores, op("Sub", scalar(e_, 1, dtype_), op("Sqr", capped)));
    }
    const char* dq = op("Mul", product(scores, false, k_, false), scale_);
    give(kQueries, e_.has_input(kFactor) ? op("Mul", dq, factor()) : dq);
    give(kKeys, op("Mul", product(scores, true, q_, false), scale_));
    give(kValues, product(stages[3], true, dy, false));
  }

 private:
  // The products, after the cap, after the masks, and the weights.
  using Stages = std::array<const char*, 4>;

  const char* factor() const {
    return op("Reshape", converted(e_, e_.in(kFactor), dtype_), e_.list({}));
  }

  Stages weigh() {
    const char* q = split_heads(e_, swapped(e_.in(kQueries), kQueries), heads);
    if (e_.has_input(kFactor)) q = op("Mul", q, factor());
    const char* k = for_each_query_head(kKeys, q);
    const char* root = op(
        "Sqrt", scale ? scalar(e_, std::abs(*scale), DType::float32)
                      : op("Reciprocal@2", op("Sqrt", converted(e_, size(q, 3), DType::float32))));
    root = converted(e_, root, dtype_);
    Stages stages{};
    const char* signed_root = scale.value_or(1) < 0 ? op("Negative", root) : root;
    q_ = q;
    k_ = k;
    scale_ = op("Mul", signed_root, root);
    stages[0] =
        e_.compute("MatMul@2", {op("Mul", q, signed_root), op("Mul", k, root)}, {{"trans_b", 1}});
    const char* cap = scalar(e_, softcap, dtype_);
    stages[1] = softcap > 0 ? op("Mul", op("Tanh", op("Div", stages[0], cap)), cap) : stages[0];
    stages[2] = with_masks(stages[1]);
    if (is_plain_softmax) {
      stages[3] = op("Softmax@2", stages[2]);
    } else {
      const char* is_blind =
          op("EQ@2", op("ReduceMax@2", stages[2], e_.list({3})), scalar(e_, kHidden, dtype_));
      const auto if_seeing = [&](const char* blob) {
        return e_.compute("Where@2", {is_blind, scalar(e_, 0, dtype_), blob});
      };
      // Before the softmax too, or its NaN would reach the gradient.
      stages[3] = if_seeing(op("Softmax@2", if_seeing(stages[2])));
    }
    if (turns_nan_to_zero)
      stages[3] = e_.compute("Where@2",
                             {op("EQ@2", stages[3], stages[3]), stages[3], scalar(e_, 0, dtype_)});
    return stages;
  }

  // From a gradient for each head of the queries, to that of an input in its own form.
  void give(int input, const char* gradient) const {
    const char* own = e_.in(input);
    if (input != kQueries) {
      const char* heads_apart = split_heads(e_, swapped(own, input), key_heads);
      const Names parts{e_.compute("Shape", {heads_apart}, {{"end", 2}}),
                        op("Div", size(q_, 1), size(heads_apart, 1)),
                        e_.compute("Shape", {heads_apart}, {{"start", 2}})};
      const char* groups =
          e_.compute("Reshape", {gradient, e_.emit("Concat", parts, 2, {{"axis", 0}}).front()},
                     {{"allow_zero", 1}});
      gradient = e_.compute("ReduceSum@2", {groups, e_.list({2})}, {{"keepdims", 0}});
    }
    gradient = e_.value(own).rank() == 3 ? join_heads(e_, gradient) : swapped(gradient, input);
    e_.output(input, converted(e_, gradient, e_.value(own).dtype()));
  }

  void give_mask(const char* scores) const {
    const char* mask = e_.in(kMask);
    const char* covered =
        e_.compute("Slice@2", {scores, e_.list({0}), size(mask, -1), e_.list({3})});
    const char* sums = op("SumReduceLike", converted(e_, covered, DType::float32), mask);
    e_.output(kMask, converted(e_, sums, e_.value(mask).dtype()));
  }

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
  // What weigh() has multiplied, for each head of the queries.
  const char* q_ = nullptr;
  const char* k_ = nullptr;
  const char* scale_ = nullptr;
};

}  // namespace

const char* additive_mask(const Expansion& e, const char* mask, DType dtype) {
  if (e.value(mask).dtype() != DType::boolean) return converted(e, mask, dtype);
  return e.compute("Where@2", {mask, scalar(e, 0, dtype), scalar(e, kHidden, dtype)});
}

void spell_out_attention(const Expansion& e) { SpeltOutAttention(e).emit(); }
void spell_out_attention_backward(const Expansion& e) { SpeltOutAttention(e).emit_backward(); }

}  // namespace opdock::cpu
