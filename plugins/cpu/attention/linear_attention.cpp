// Attention whose memory is a matrix for each head, which every token decays and updates.
#include <cmath>

#include "attention/heads.hpp"
#include "compute/dtypes.hpp"
#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/backward.hpp"
#include "simd/arithmetic.hpp"
#include "simd/rows.hpp"
#include "simd/thin_product.hpp"

namespace opdock::cpu {
namespace {

enum LinearInput {
  kQ,
  kK,
  kV,
  kState,
  kDecay,
  kRate,
  kAllStates,
  kOutputGradient,
  kLastGradient,
  kStatesGradient
};

class LinearAttention {
 public:
  explicit LinearAttention(const Node& node)
      : query_heads_(node.integer("q_num_heads")),
        key_heads_(node.integer("kv_num_heads")),
        value_heads_(node.integer("v_num_heads") == 0 ? key_heads_ : node.integer("v_num_heads")),
        scale_(node.real("scale")) {}

  // Returns the shapes of the result and of a state.
  static std::pair<Shape, Shape> check(const InferContext& c) {
    for (const int input : {kQ, kK, kV}) c.expect_rank(input, 3);
    const LinearAttention self(c);
    const Heads q = Heads::of(c.shape(kQ), self.query_heads_);
    const Heads k = Heads::of(c.shape(kK), self.key_heads_);
    const Heads v = Heads::of(c.shape(kV), self.value_heads_);
    const int64_t heads = std::max(q.count, v.count);
    require(heads % q.count == 0 && heads % v.count == 0 && v.count % k.count == 0 &&
                agree(q.size, k.size),
            "the heads of the queries, keys and values do not fit each other");
    for (const int input : {kK, kV, kDecay, kRate}) {
      if (c.has_input(input)) c.expect_shape(input, {q.batch, q.length, kUnknown});
    }
    const auto expect_width = [&](int input, int64_t other) {
      if (c.has_input(input) && !agree(c.shape(input)[2], other))
        c.expect_shape(input, {q.batch, q.length, v.count});
    };
    expect_width(kDecay, dim_product(v.count, k.size));
    expect_width(kRate, 1);
    const Shape state{q.batch, v.count, k.size, v.size};
    if (c.has_input(kState)) c.expect_shape(kState, state);
    return {{q.batch, q.length, dim_product(heads, v.size)}, state};
  }

  static void infer(const InferContext& c) {
    const auto [y, state] = check(c);
    const DType of_state = c.dtype(c.has_input(kState) ? kState : kQ);
    c.output(0, c.dtype(kQ), y);
    c.output(1, of_state, state);
    c.output(2, of_state, state.inserting(1, y[1]));
  }

  void run(const RunContext& c) const {
    const Heads v = Heads::of(c.input(kV).shape(), value_heads_);
    const int64_t area = c.output(1).shape().count(2);
    auto* updates = c.scratch<float>(v.batch * v.count * v.size);
    for_each_row(c, v.batch * v.count, v.length * area, [&](int64_t item) {
      float* state = c.out<float>(1) + item * area;
      c.has_input(kState) ? std::copy_n(c.in<float>(kState) + item * area, area, state)
                          : std::fill_n(state, area, 0.0F);
      for (int64_t step = 0; step < v.length; ++step) {
        const int64_t token = item / v.count * v.length + step;
        advance(c, token, item % v.count, state, updates + item * v.size);
        if (c.wants(2))
          std::copy_n(state, area, c.out<float>(2) + (token * v.count + item % v.count) * area);
      }
    });
  }

 protected:
  void advance(const RunContext& c, int64_t token, int64_t head, float* state,
               float* update) const {
    const int64_t depth = c.output(1).dim(2);
    const int64_t width = c.output(1).dim(3);
    const ArithmeticLoops& loops = arithmetic_loops();
    const auto read_state = [&](const float* vector, float* result) {
      std::fill_n(result, width, 0.0F);
      thin_product_loops().by_rows({1, width, depth, vector, 0, 1, state, width, result, 0, 1});
    };
    const float* key =
        c.in<float>(kK) + (token * key_heads_ + head / (value_heads_ / key_heads_)) * depth;
    const float* value = c.in<float>(kV) + (token * value_heads_ + head) * width;
    for (int64_t i = 0; c.has_input(kDecay) && i < depth; ++i) {
      const int64_t at = token * value_heads_ + head;
      const float decay =
          c.in<float>(kDecay)[c.input(kDecay).dim(2) == value_heads_ ? at : at * depth + i];
      map(loops.multiply.scalar_right, {std::exp(decay)}, {state + i * width}, {state + i * width},
          width);
    }
    if (c.has_input(kRate)) {
      const float rate =
          c.in<float>(kRate)[c.input(kRate).dim(2) == 1 ? token : token * value_heads_ + head];
      read_state(key, update);
      for (int64_t j = 0; j < width; ++j) update[j] = rate * (value[j] - update[j]);
      value = update;
    }
    for (int64_t i = 0; i < depth; ++i)
      map(loops.weighted_sum, {1, key[i]}, {state + i * width, value}, {state + i * width}, width);
    const int64_t heads = std::max(query_heads_, value_heads_);
    const int64_t readers = heads / value_heads_;
    for (int64_t reader = head * readers; reader < (head + 1) * readers; ++reader) {
      float* y = c.out<float>(0) + (token * heads + reader) * width;
      read_state(c.in<float>(kQ) + (token * query_heads_ + reader / (heads / query_heads_)) * depth,
                 y);
      map(loops.multiply.scalar_right,
          {scale_ != 0 ? scale_ : 1 / std::sqrt(static_cast<float>(depth))}, {y}, {y}, width);
    }
  }

  int64_t query_heads_;
  int64_t key_heads_;
  int64_t value_heads_;
  float scale_;
};

// It goes back through the tokens, with the state after each of them at hand.
class LinearAttentionBackward : LinearAttention {
 public:
  static constexpr const char* kName = "cpu::LinearAttentionBackward";
  using LinearAttention::LinearAttention;

  static void infer(const InferContext& c) {
    require(c.input_count() == kStatesGradient + 1 && c.output_count() == kAllStates,
            "it is only for the gradient that LinearAttention itself makes");
    const auto [y, state] = check(c);
    c.expect_shape(kOutputGradient, y);
    c.expect_shape(kLastGradient, state);
    for (const int input : {kAllStates, kStatesGradient})
      c.expect_shape(input, state.inserting(1, y[1]));
    for (int o = 0; o < kAllStates; ++o)
      c.output(o, DType::float32, c.has_input(o) ? c.shape(o) : Shape{0});
  }

  void run(const RunContext& c) const {
    for (int o = 0; o < c.output_count(); ++o) zero(c, c.output(o));
    const Shape states = c.input(kAllStates).shape();
    const int64_t area = states.count(3);
    auto* memory = c.scratch<float>(states[0] * (2 * area + states[4]));
    // The heads of an example share the gradients of their queries and keys.
    for_each_row(c, states[0], states.count(1), [&](int64_t sample) {
      float* slopes = memory + sample * (2 * area + states[4]);
      for (int64_t head = 0; head < value_heads_; ++head) {
        const int64_t own = (sample * value_heads_ + head) * area;
        std::copy_n(c.in<float>(kLastGradient) + own, area, slopes);
        for (int64_t step = states[1] - 1; step >= 0; --step) {
          const int64_t token = sample * states[1] + step;
          const int64_t at = (token * value_heads_ + head) * area;
          const float* first = c.has_input(kState) ? c.in<float>(kState) + own : nullptr;
          go_back_through_reading(c, token, head, at, slopes);
          go_back_through_update(
              c, token, head, step > 0 ? c.in<float>(kAllStates) + at - value_heads_ * area : first,
              slopes);
        }
        if (c.has_input(kState)) std::copy_n(slopes, area, c.out<float>(kState) + own);
      }
    });
  }

 private:
  void go_back_through_reading(const RunContext& c, int64_t token, int64_t head, int64_t at,
                               float* slopes) const {
    const int64_t depth = c.input(kAllStates).dim(3);
    const int64_t width = c.input(kAllStates).dim(4);
    const float scale = scale_ != 0 ? scale_ : 1 / std::sqrt(static_cast<float>(depth));
    for (int64_t i = 0; i < depth * width; ++i) slopes[i] += c.in<float>(kStatesGradient)[at + i];
    const int64_t heads = std::max(query_heads_, value_heads_);
    const int64_t readers = heads / value_heads_;
    for (int64_t reader = head * readers; reader < (head + 1) * readers; ++reader) {
      const float* dy = c.in<float>(kOutputGradient) + (token * heads + reader) * width;
      const int64_t query = (token * query_heads_ + reader / (heads / query_heads_)) * depth;
      for (int64_t i = 0; i < depth; ++i) {
        c.out<float>(kQ)[query + i] +=
            scale * dot_(dy, 0, c.in<float>(kAllStates) + at + i * width, 0, width);
        add_multiple(scale * c.in<float>(kQ)[query + i], dy, slopes + i * width, width);
      }
    }
  }

  // `earlier` is null for a state of zeros. Room for a state and a row follows the slopes.
  void go_back_through_update(const RunContext& c, int64_t token, int64_t head,
                              const float* earlier, float* slopes) const {
    const int64_t depth = c.input(kAllStates).dim(3);
    const int64_t width = c.input(kAllStates).dim(4);
    const int64_t own = token * value_heads_ + head;
    const int64_t key = (token * key_heads_ + head / (value_heads_ / key_heads_)) * depth;
    const auto decay_at = [&](int64_t i) {
      return c.input(kDecay).dim(2) == value_heads_ ? own : own * depth + i;
    };
    const auto decay = [&](int64_t i) {
      return c.has_input(kDecay) ? std::exp(c.in<float>(kDecay)[decay_at(i)]) : 1;
    };
    const bool has_rate = c.has_input(kRate);
    const int64_t rate_at = has_rate && c.input(kRate).dim(2) == 1 ? token : own;
    const float rate = has_rate ? c.in<float>(kRate)[rate_at] : 1;
    float* decayed = slopes + depth * width;
    float* residue = decayed + depth * width;
    float* dv = c.out<float>(kV) + own * width;
    std::fill_n(decayed, depth * width, 0.0F);
    std::copy_n(c.in<float>(kV) + own * width, width, residue);
    for (int64_t i = 0; i < depth; ++i) {
      if (earlier != nullptr)
        add_multiple(decay(i), earlier + i * width, decayed + i * width, width);
      if (has_rate) add_multiple(-c.in<float>(kK)[key + i], decayed + i * width, residue, width);
      add_multiple(c.in<float>(kK)[key + i], slopes + i * width, dv, width);
    }
    if (has_rate) c.out<float>(kRate)[rate_at] += dot_(dv, 0, residue, 0, width);
    for (float& slope : std::span(dv, width)) slope *= rate;
    for (int64_t i = 0; i < depth; ++i) {
      float* row = slopes + i * width;
      c.out<float>(kK)[key + i] += rate * dot_(row, 0, residue, 0, width) -
                                   (has_rate ? dot_(decayed + i * width, 0, dv, 0, width) : 0);
      if (has_rate) add_multiple(-c.in<float>(kK)[key + i], dv, row, width);
      if (!c.has_input(kDecay)) continue;
      c.out<float>(kDecay)[decay_at(i)] += dot_(row, 0, decayed + i * width, 0, width);
      map(arithmetic_loops().multiply.scalar_right, {decay(i)}, {row}, {row}, width);
    }
  }

  static void add_multiple(float factor, const float* terms, float* sums, int64_t count) {
    map(arithmetic_loops().weighted_sum, {1, factor}, {sums, terms}, {sums}, count);
  }

  decltype(RowLoops::dot) dot_ = row_loops().dot;
};

void differentiate_linear_attention(const Backward& b) {
  const auto floats = [&](const char* blob) {
    return *blob == '\0' ? blob : converted(b, blob, DType::float32);
  };
  Names inputs;
  for (int i = 0; i < kAllStates; ++i) inputs.push_back(floats(b.x(i)));
  const char* states = b.emit("LinearAttention@2", inputs, 3, {}, true).back();
  inputs.insert(inputs.end(), {states, floats(b.dy()), floats(b.output_gradient(1)),
                               b.forward_output_count() > 2 ? floats(b.output_gradient(2))
                                                            : b("ConstantFill", states)});
  const Names gradients = b.emit(LinearAttentionBackward::kName, inputs, kAllStates, {}, true);
  for (int i = 0; i < kAllStates; ++i) {
    if (b.wants(i)) b.give(i, converted(b, gradients[i], b.value(b.x(i)).dtype()));
  }
}

void declare_linear_heads(Definition& definition) {
  definition.required("q_num_heads", AttributeType::integer, "The heads of Q.")
      .required("kv_num_heads", AttributeType::integer, "Those of K.")
      .attribute("v_num_heads", 0, "Those of V; as many as K has by default.")
      .attribute("scale", 0.0, "1 / sqrt(key size) by default.");
}

}  // namespace

void add_linear_attention(Registry& r) {
  r.define("LinearAttention@2",
           "For each token in turn, a head's state S decays, gains the outer product of k and beta "
           "(v - k S), and gives scale q S.")
      .input("Q", "batch x length x (heads x key size).")
      .input("K", "Likewise.")
      .input("V", "batch x length x (heads x value size).")
      .input("state", "batch x value heads x key size x value size; zeros by default.", kSkippable)
      .input("decay", "The logarithm of the factor on S, for each head or for each of its rows.",
             kSkippable)
      .input("beta", "For each head, or one for all. Without it, S gains the product of k and v.",
             kSkippable)
      .output("Y", "batch x length x (heads x value size).")
      .output("last_state", "After the last token.")
      .output("states", "After each token, on a second axis.", kOptional)
      .with(declare_linear_heads)
      .expand(widen_floats)
      .infer(LinearAttention::infer)
      .gradient(backward<differentiate_linear_attention>);
  r.kernel<LinearAttention>("LinearAttention@2", {kFloat32});

  r.define(LinearAttentionBackward::kName,
           "Goes back through the tokens. The gradient of LinearAttention makes it.")
      .input("X", "Its six inputs, all its states, and the gradients of its three outputs.",
             kVariadic | kSkippable)
      .output("dX", "For each of those inputs; empty where there is none.", kVariadic)
      .with(declare_linear_heads)
      .infer(LinearAttentionBackward::infer);
  r.kernel<LinearAttentionBackward>(LinearAttentionBackward::kName, {kFloat32});
}

}  // namespace opdock::cpu
