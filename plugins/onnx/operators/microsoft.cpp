// The fused float operators of the domain com.microsoft, which ONNX Runtime's tools write.
#include "lowering.hpp"

namespace opdock::onnx {
namespace {

Blob plus_optional(Lowering& l, const Blob& x, size_t input) {
  return l.has_input(input) ? l.op("Add", {x, l.in(input)}) : x;
}

void refuse_attributes(const Lowering& l, std::initializer_list<Text> names) {
  for (const Text name : names)
    require(l.integer(name, 0) <= 0, "its attribute '", name, "' is not supported");
}

template <bool IsRms>
void lower_skip_norm(Lowering& l) {
  require(!l.has_output(1) && !l.has_output(2), "its mean and inv_std_var are not supported");
  const Blob sum = l.op("Add", {plus_optional(l, l.in(0), IsRms ? 3 : 4), l.in(1)});
  l.out(0, l.op(IsRms ? "RMSNorm@2" : "LayerNorm@2", {sum, l.in(2), IsRms ? "" : l.optional(3)},
                {{"epsilon", l.real("epsilon", 1e-12F)}}));
  l.out(3, sum);
}

void lower_embedding_norm(Lowering& l) {
  const Blob positions = l.has_input(8) ? l.in(8) : l.count_to(l.sizes(l.in(0), {1}));
  Blob sum = l.op("Add", {l.gather(l.in(2), l.in(0)), l.gather(l.in(3), positions)});
  if (l.has_input(1)) sum = l.op("Add", {sum, l.gather(l.in(4), l.in(1))});
  const Blob is_token = l.has_input(7) ? l.op("EQ@2", {l.in(7), l.like(1, l.in(7))})
                                       : l.op("LT@2", {l.in(0), l.in(0)});
  l.out({l.op("LayerNorm@2", {sum, l.in(5), l.in(6)}, {{"epsilon", l.real("epsilon", 1e-12F)}}),
         l.op("ReduceSum@2", {l.cast(is_token, DType::int32), l.list({1})}, {{"keepdims", 0}}),
         sum});
}

// A mask of rank 1 has the end of each sequence, and may then have the starts. The others have 0
// for a hidden key.
Blob padding_bias(Lowering& l, const Blob& given, const Blob& q, const Blob& key_count) {
  const Blob mask = l.cast(given, DType::int64);
  const auto by_bounds = [&] {
    const Blob batch = l.sizes(q, {0});
    const Blob twice = l.op("Add", {batch, batch});
    const Blob bounds =
        l.op("Pad@2", {mask, l.join({l.list({0}), l.op("Sub", {twice, l.sizes(mask, {0})})}, 0)});
    const Blobs parts = l.emit("Split", {l.reshape(bounds, {-1, 1, 1, 1})}, 2, {{"axis", 0}});
    const Blob keys = l.count_to(key_count);
    return Blobs{l.op("And@2", {l.op("LT@2", {keys, parts[0]}), l.op("GE@2", {keys, parts[1]})})};
  };
  const auto by_keys = [&] {
    return Blobs{l.reshape_to(l.op("GT@2", {mask, l.whole(0)}),
                              {l.sizes(mask, {0}), l.list({1, -1}), key_count})};
  };
  const Blob is_seen = l.branch(l.has_rank(mask, 1), by_bounds, by_keys).front();
  return l.op("Where@2", {is_seen, l.like(0, q), l.like(l.real("mask_filter_value", -10000), q)});
}

struct Projected {
  Blob q;
  Blobs keys_and_values;
  Blobs past;  // none, or of both
  Blob mask;
  Blob bias;
};

// Gives the result, and returns the present keys and values.
Blobs attend(Lowering& l, Projected p, bool wants_present) {
  const int64_t heads = l.integer("num_heads");
  for (size_t i = 0; i < 2 && (wants_present || !p.past.empty()); ++i) {
    Blob& present = p.keys_and_values[i] =
        l.op("SplitHeads@2", {p.keys_and_values[i]}, {{"heads", heads}});
    if (!p.past.empty()) present = l.join({p.past[i], present}, 2);
  }
  if (!p.mask.empty()) {
    const Blob padding = padding_bias(l, p.mask, p.q, l.sizes(p.keys_and_values[0], {-2}));
    p.bias = p.bias.empty() ? padding : l.op("Add", {p.bias, padding});
  }
  Arguments arguments{{"heads", heads}, {"causal", l.flag("unidirectional")}};
  if (l.real("scale", 0) != 0) arguments.emplace_back("scale", l.real("scale", 0));
  l.out(l.op("Attention@2",
             {p.q, p.keys_and_values[0], p.keys_and_values[1], p.bias, "",
              p.past.empty() ? "" : l.sizes(p.past[0], {2})},
             std::move(arguments)));
  return p.keys_and_values;
}

void attend_to_packed(Lowering& l, const Blob& packed, const Blob& mask, const Blob& past,
                      const Blob& bias) {
  refuse_attributes(l, {"do_rotary", "past_present_share_buffer"});
  const Blobs parts = l.emit(
      "Split", {packed, l.has("qkv_hidden_sizes") ? l.list(l.integers("qkv_hidden_sizes")) : ""}, 3,
      {{"axis", 2}});
  const Blobs pasts =
      past.empty() ? Blobs() : Blobs{l.gather(past, l.whole(0)), l.gather(past, l.whole(1))};
  const Blobs present =
      attend(l, {parts[0], {parts[1], parts[2]}, pasts, mask, bias}, l.has_output(1));
  if (l.has_output(1))
    l.out(1, l.join({l.unsqueeze(present[0], {0}), l.unsqueeze(present[1], {0})}, 0));
}

void lower_quantized_attention(Lowering& l) {
  const Blob product = l.cast_like(
      l.op("MatMulInteger@2", {l.in(0), l.in(1), l.optional(6), l.optional(7)}), l.in(2));
  attend_to_packed(l, plus_optional(l, l.op("Mul", {product, l.op("Mul", {l.in(3), l.in(4)})}), 2),
                   l.optional(5), l.optional(8), "");
}

// The query may hold the keys and values too, or the key the values. Such a tensor has the axes
// batch, length, heads, part and size.
Blobs queries_keys_and_values(Lowering& l) {
  if (l.has_input(2)) return {l.in(0), l.in(1), l.in(2)};
  const bool has_own_query = l.has_input(1);
  const Blob& packed = l.in(has_own_query ? 1 : 0);
  Blobs parts = l.emit("Split", {packed}, has_own_query ? 2 : 3, {{"axis", 3}});
  const Blob width = l.op("ReduceProd@2", {l.sizes(packed, {2, 4})});
  for (Blob& part : parts) part = l.reshape_to(part, {l.sizes(packed, {0, 1}), width});
  if (has_own_query) parts.insert(parts.begin(), l.in(0));
  return parts;
}

// Keys and values of rank 4 are an encoder's, which have their biases already.
void lower_multi_head(Lowering& l) {
  const Blobs given = queries_keys_and_values(l);
  Projected p{given[0],
              {given[1], given[2]},
              l.has_input(6) ? Blobs{l.in(6), l.in(7)} : Blobs(),
              l.optional(4),
              l.optional(5)};
  if (l.has_input(3)) {
    const Blob width = l.sizes(p.q, {2});
    const Blob twice = l.op("Add", {width, width});
    const auto biased = [&](size_t index, const Blob& start, const Blob& end) {
      return l.op("Add", {given[index], l.slice(l.in(3), start, end, 0)});
    };
    p.q = biased(0, l.list({0}), width);
    p.keys_and_values = l.branch(
        l.has_rank(given[1], 3),
        [&] {
          return Blobs{biased(1, width, twice), biased(2, twice, l.list({INT64_MAX}))};
        },
        [&] {
          return Blobs{given[1], given[2]};
        });
  }
  const Blobs present = attend(l, p, l.has_output(1));
  for (const size_t i : {0, 1}) l.out(1 + i, present[i]);
}

Blob rotated(Lowering& l, const Blob& x, const Blob& positions, size_t tables,
             Arguments arguments) {
  return l.op("RotaryEmbedding@2",
              {x, l.gather(l.in(tables), positions), l.gather(l.in(tables + 1), positions)},
              std::move(arguments));
}

// A single position is that of the first token.
void lower_rotary_by_ids(Lowering& l) {
  refuse_attributes(l, {"is_packed_batching"});
  const Blob positions =
      l.branch(
           l.has_rank(l.in(1), 2), [&] { return Blobs{l.in(1)}; },
           [&] {
             return Blobs{l.unsqueeze(
                 l.op("Add", {l.count_to(l.sizes(l.in(0), {-2})), l.reshape(l.in(1), {1})}), {0})};
           })
          .front();
  l.out(rotated(l, l.in(0), positions, 2,
                l.pass("interleaved", {{"heads", l.integer("num_heads", 0)}})));
}

void lower_grouped_queries(Lowering& l) {
  refuse_attributes(l,
                    {"kv_cache_bit_width", "qk_output", "sliding_window_cache", "smooth_softmax"});
  const int64_t heads = l.integer("num_heads");
  const int64_t key_heads = l.integer("kv_num_heads");
  Blobs parts{l.in(0), l.optional(1), l.optional(2)};
  if (!l.has_input(1)) {
    const Blob shares = l.list({heads, key_heads, key_heads});
    const Blob size = l.op("Div", {l.sizes(l.in(0), {2}), l.op("ReduceSum@2", {shares})});
    parts = l.emit("Split", {l.in(0), l.op("Mul", {shares, size})}, 3, {{"axis", 2}});
  }
  const Blob length = l.sizes(l.in(0), {1});
  const Blob counts = l.op("Add", {l.reshape(l.cast(l.in(5), DType::int64), {-1}), l.whole(1)});
  // A first prompt may be padded at its end.
  const Blob starts = l.op("Maximum@2", {l.op("Sub", {counts, length}), l.whole(0)});
  if (l.flag("do_rotary")) {
    const Blob positions =
        l.has_input(9) ? l.in(9) : l.op("Add", {l.unsqueeze(starts, {1}), l.count_to(length)});
    for (const size_t i : {0, 1})
      parts[i] = rotated(
          l, parts[i], positions, 7,
          {{"heads", i == 0 ? heads : key_heads}, {"interleaved", l.flag("rotary_interleaved")}});
  }
  for (const size_t i : {1, 2}) {
    const Blob added = l.op("SplitHeads@2", {parts[i]}, {{"heads", key_heads}});
    parts[i] =
        l.has_input(2 + i) ? l.op("CacheUpdate@2", {l.in(2 + i), added, starts, l.in(6)}) : added;
    l.out(i, parts[i]);
  }
  const int64_t window = l.integer("local_window_size", -1);
  Arguments arguments = l.pass("softcap", {{"heads", heads},
                                           {"causal", l.integer("causal", 1)},
                                           {"left_window", window > 0 ? window - 1 : -1}});
  if (l.real("scale", 0) != 0) arguments.emplace_back("scale", l.real("scale", 0));
  l.out(l.op("Attention@2", {parts[0], parts[1], parts[2], l.optional(10), counts, starts},
             std::move(arguments)));
}

Blob times(Lowering& l, const Blob& x, float factor) {
  return factor == 1 ? x : l.op("Mul", {x, l.like(factor, x)});
}

Blob scaled_matmul(Lowering& l) {
  const auto factor = [&](size_t input, Text flag) {
    return l.flag(flag) ? l.move_axis(l.in(input), 0, -2) : l.in(input);
  };
  const Blob y = l.op("MatMul@2", {factor(0, "transBatchA"), factor(1, "transBatchB")},
                      {{"trans_a", l.flag("transA")}, {"trans_b", l.flag("transB")}});
  return times(l, y, l.real("alpha", 1));
}

// `settings` are the activation's attributes, in the order of the specification.
void give_activated(Lowering& l, const Blob& x, const std::vector<float>& settings) {
  const Text name = l.text("activation", "");
  if (name == "Clip") {
    require(settings.size() == 2, "its activation Clip needs two bounds");
    return l.out(l.op("Clip@2", {x, l.like(settings[0], x), l.like(settings[1], x)}));
  }
  const int kind = l.choice("activation", {"", "Relu", "Sigmoid", "Tanh", "Elu", "LeakyRelu",
                                           "HardSigmoid", "Softplus", "Softsign"});
  if (kind == 0) return l.out(x);
  Arguments arguments;
  if (name == "Elu" || name == "LeakyRelu" || name == "HardSigmoid") {
    require(settings.size() >= (name == "HardSigmoid" ? 2U : 1U), "its activation lacks settings");
    arguments.emplace_back("alpha", settings[0]);
    if (name == "HardSigmoid") arguments.emplace_back("beta", settings[1]);
  }
  const bool is_in_caffe2 = !name.starts_with("Hard") && !name.starts_with("Soft");
  l.out(l.op(concat(name, is_in_caffe2 ? "" : "@2"), {x}, std::move(arguments)));
}

void lower_fused_conv(Lowering& l) {
  const Blob y = l.op("Conv@2", {l.in(0), l.in(1), l.optional(2)},
                      l.pass("auto_pad dilations group kernel_shape pads strides"));
  give_activated(l, plus_optional(l, y, 3),
                 l.has("activation_params")
                     ? l.attribute("activation_params", AttributeProto::kFloats).floats
                     : std::vector<float>());
}

void lower_fused_gemm(Lowering& l) {
  Blob y = scaled_matmul(l);
  if (l.has_input(2)) y = l.op("Add", {y, times(l, l.in(2), l.real("beta", 1))});
  give_activated(l, y, {l.real("activation_alpha", 0), l.real("activation_beta", 0)});
}

}  // namespace

void add_microsoft(Operators& table) {
  table.same("com.microsoft::Gelu", "Gelu");
  table.add("com.microsoft::BiasGelu", 2,
            [](Lowering& l) { l.out(l.op("Gelu", {plus_optional(l, l.in(0), 1)})); });
  table.add("com.microsoft::FastGelu", 2, [](Lowering& l) {
    l.out(l.op("Gelu", {plus_optional(l, l.in(0), 1)}, {{"fast_gelu", 1}}));
  });
  table.add("com.microsoft::QuickGelu", 1, [](Lowering& l) {
    l.out(l.op("Swish@2", {l.in(0)}, {{"alpha", l.real("alpha", 1.702F)}}));
  });
  table.add("com.microsoft::FusedMatMul", 2, [](Lowering& l) { l.out(scaled_matmul(l)); });
  table.add("com.microsoft::FusedGemm", 3, lower_fused_gemm);
  table.add("com.microsoft::FusedConv", 4, lower_fused_conv);

  // ONNX Runtime keeps this one in the default domain.
  table.same("SimplifiedLayerNormalization", "RMSNorm@2", "axis epsilon");
  table.add("com.microsoft::SkipLayerNormalization", 5, lower_skip_norm<false>);
  table.add("com.microsoft::SkipSimplifiedLayerNormalization", 4, lower_skip_norm<true>);
  table.add("com.microsoft::EmbedLayerNormalization", 9, lower_embedding_norm);

  table.add("com.microsoft::Attention", 6, [](Lowering& l) {
    attend_to_packed(l, plus_optional(l, l.op("MatMul@2", {l.in(0), l.in(1)}), 2), l.optional(3),
                     l.optional(4), l.optional(5));
  });
  table.add("com.microsoft::QAttention", 9, lower_quantized_attention);
  table.add("com.microsoft::MultiHeadAttention", 8, lower_multi_head);
  table.add("com.microsoft::GroupQueryAttention", 11, lower_grouped_queries);
  table.add("com.microsoft::RotaryEmbedding", 4, lower_rotary_by_ids);
}

}  // namespace opdock::onnx
