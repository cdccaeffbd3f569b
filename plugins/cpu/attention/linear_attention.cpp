// Attention whose memory is a matrix for each head, which every token decays and updates.
#include <cmath>

#include "attention/heads.hpp"
#include "compute/dtypes.hpp"
#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"
#include "simd/arithmetic.hpp"
#include "simd/thin_product.hpp"

namespace opdock::cpu {
namespace {

class LinearAttention {
 public:
  explicit LinearAttention(const Node& node)
      : query_heads_(node.integer("q_num_heads")),
        key_heads_(node.integer("kv_num_heads")),
        value_heads_(node.integer("v_num_heads") == 0 ? key_heads_ : node.integer("v_num_heads")),
        scale_(node.real("scale")) {}

  static void infer(const InferContext& c) {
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
    const DType of_state = c.dtype(c.has_input(kState) ? kState : kQ);
    c.output(0, c.dtype(kQ), {q.batch, q.length, dim_product(heads, v.size)});
    c.output(1, of_state, state);
    c.output(2, of_state, state.inserting(1, q.length));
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

 private:
  enum Input { kQ, kK, kV, kState, kDecay, kRate };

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
      .required("q_num_heads", AttributeType::integer, "The heads of Q.")
      .required("kv_num_heads", AttributeType::integer, "Those of K.")
      .attribute("v_num_heads", 0, "Those of V; as many as K has by default.")
      .attribute("scale", 0.0, "1 / sqrt(key size) by default.")
      .expand(widen_floats)
      .infer(LinearAttention::infer);
  r.kernel<LinearAttention>("LinearAttention@2", {kFloat32});
}

}  // namespace opdock::cpu
