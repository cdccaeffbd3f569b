// Attention and its relatives in the default domain.
#include "lowering.hpp"

namespace opdock::onnx {
namespace {

void lower_attention(Lowering& l) {
  const int64_t key_heads = l.integer("kv_num_heads", 0);
  require(l.has_input(4) == l.has_input(5), "past_key and past_value go together");
  Blobs inputs{l.in(0),       l.in(1),       l.in(2),
               l.optional(3), l.optional(6), l.has_input(4) ? l.sizes(l.in(4), {2}) : ""};
  for (const size_t i : {1, 2}) {
    if (!l.has_input(3 + i) && !l.has_output(i)) continue;
    inputs[i] = l.op("SplitHeads@2", {inputs[i]}, {{"heads", key_heads}});
    if (l.has_input(3 + i)) inputs[i] = l.join({l.in(3 + i), inputs[i]}, 2);
    l.out(i, inputs[i]);
  }
  const Blobs results =
      l.emit("Attention@2", inputs, l.has_output(3) ? 2 : 1,
             l.pass("scale softcap", {{"heads", l.integer("q_num_heads", 0)},
                                      {"key_heads", key_heads},
                                      {"causal", l.flag("is_causal")},
                                      {"left_window", l.integer("left_window_size", -1)},
                                      {"right_window", l.integer("right_window_size", -1)},
                                      {"scores", l.integer("qk_matmul_output_mode", 0)}}));
  l.out(0, results.front());
  l.out(3, results.back());
}

void lower_flex_attention(Lowering& l) {
  const Blob q = l.widened(l.in(0));
  const Blob owners = l.op(
      "Div", {l.count_to(l.sizes(q, {1})), l.op("Div", {l.sizes(q, {1}), l.sizes(l.in(1), {1})})});
  const auto for_each_head = [&](size_t input) {
    return l.gather(l.widened(l.in(input)), owners, 1);
  };
  const auto modified = [&](Text graph, const Blob& x) {
    return l.has(graph) ? l.call(graph, {x}).at(0) : x;
  };
  const Blob scale = l.has("scale")
                         ? l.like(l.real("scale", 1), q)
                         : l.op("Reciprocal@2", {l.op("Sqrt", {l.cast_like(l.sizes(q, {3}), q)})});
  Blob scores = l.op("Mul", {l.op("MatMul@2", {q, for_each_head(1)}, {{"trans_b", 1}}), scale});
  if (l.has("softmax_precision"))
    scores = l.cast(scores, element_type(l.integer("softmax_precision")).held);
  const Blob weights = modified("prob_mod", l.op("Softmax@2", {modified("score_mod", scores)}));
  l.out(l.cast_like(l.op("MatMul@2", {l.cast_like(weights, q), for_each_head(2)}), l.in(0)));
}

void lower_rotary(Lowering& l) {
  const auto table = [&](size_t input) {
    return l.has_input(3) ? l.gather(l.in(input), l.in(3)) : l.in(input);
  };
  l.out(l.op("RotaryEmbedding@2", {l.in(0), table(1), table(2)},
             l.pass("interleaved", {{"heads", l.integer("num_heads", 0)},
                                    {"rotated", l.integer("rotary_embedding_dim", 0)}})));
}

void lower_linear_attention(Lowering& l) {
  const int rule = l.choice("update_rule", {"gated_delta", "gated", "delta", "linear"});
  require(l.has_input(4) == (rule < 2) && l.has_input(5) == (rule % 2 == 0),
          "decay and beta do not fit its update_rule");
  l.out(l.emit("LinearAttention@2", l.inputs(), std::max<size_t>(l.output_count(), 2),
               l.pass("q_num_heads kv_num_heads v_num_heads scale")));
}

void lower_causal_conv(Lowering& l) {
  const Blob history = l.op(
      "Mul", {l.op("Sub", {l.sizes(l.in(1), {2}), l.whole(1)}), l.whole(l.integer("dilation", 1))});
  const Blob whole =
      l.has_input(3) ? l.join({l.in(3), l.in(0)}, 2)
                     : l.op("Pad@2", {l.in(0), l.join({history, l.list({0})}, 0), "", l.list({2})});
  const Blob length = l.sizes(l.in(0), {2});
  const Blob taps =
      l.op("Mul", {l.count_to(l.sizes(l.in(1), {2})), l.whole(l.integer("dilation", 1))});
  const Blob windows =
      l.gather(l.widened(whole), l.op("Add", {l.unsqueeze(taps, {1}), l.count_to(length)}), 2);
  Blob y = l.squeeze(l.op("MatMul@2", {l.widened(l.in(1)), windows}), {2});
  if (l.has_input(2)) y = l.by_channel("Add", y, l.widened(l.in(2)));
  if (l.choice("activation", {"none", "silu", "swish"}) != 0) y = l.op("Swish@2", {y});
  l.out({l.cast_like(y, l.in(0)), l.slice(whole, length, l.list({INT64_MAX}), 2)});
}

}  // namespace

void add_attention(Operators& table) {
  table.add("Attention", 7, lower_attention);
  table.add("ai.onnx.preview::FlexAttention", 3, lower_flex_attention);
  table.add("RotaryEmbedding", 4, lower_rotary);
  table.add("LinearAttention", 6, lower_linear_attention);
  table.add("CausalConvWithState", 4, lower_causal_conv);
  table.same("TensorScatter", "CacheUpdate@2", "axis mode");
}

}  // namespace opdock::onnx
