// Attention, recurrent layers, and sums over lists of ids.
#include "translation.hpp"

namespace opdock::onnx_writer {
namespace {

Name split_heads(Translation& t, int input, int64_t heads) {
  if (t.rank(input) == 4) return t.in(input);
  return t.transpose(t.op("Reshape", {t.in(input), t.list({0, 0, heads, -1})}), {0, 2, 1, 3});
}

// The host spells out any other.
bool is_plain_attention(const Node& node) {
  for (int input = 4; input < node.input_count(); ++input) {
    if (*node.input_name(input) != '\0') return false;
  }
  return node.output_count() == 1 && node.integer("left_window") < 0 &&
         node.integer("right_window") < 0 && !node.flag("join_heads") &&
         !node.flag("plain_softmax") && !node.flag("nan_to_zero") && !node.flag("by_position");
}

void translate_attention(Translation& t) {
  t.need_opset(23);
  const int64_t heads = t.integer("heads");
  const int64_t key_heads = t.has("key_heads") ? t.integer("key_heads") : heads;
  // Other runtimes want a mask with a row for each query.
  const Name queries = split_heads(t, 0, heads);
  const Name mask =
      t.in(3).empty()
          ? ""
          : t.op("Expand",
                 {t.in(3), t.op("Concat", {t.sizes(queries, 2, 3), t.list({1})}, {{"axis", 0}})});
  const Name y =
      t.op("Attention", {queries, split_heads(t, 1, key_heads), split_heads(t, 2, key_heads), mask},
           t.pass("causal:is_causal scale softcap"));
  t.out(t.rank(0) == 4 ? y : t.op("Reshape", {t.transpose(y, {0, 2, 1, 3}), t.list({0, 0, -1})}));
}

void translate_rotary(Translation& t) {
  t.need_opset(23);
  require(t.integer("heads") > 0 || t.rank(0) == 4, "it does not say how many heads it has");
  const Name shape = t.op("Concat", {t.sizes(t.in(0), 0, 1), t.list({1, 1})}, {{"axis", 0}});
  t.out(t.op("RotaryEmbedding",
             {t.in(0), t.op("Expand", {t.in(1), shape}), t.op("Expand", {t.in(2), shape})},
             t.pass("heads:num_heads interleaved rotated:rotary_embedding_dim")));
}

int64_t constant_size(const Translation& t, int input, int axis) {
  const std::optional<Tensor> weights = t.value(input);
  require(weights && weights->dim(axis) != kUnknown, "its recurrent weights are no constant");
  return weights->dim(axis);
}

void translate_layer(Translation& t) {
  Attributes attributes = t.pass(
      "activation_alpha activation_beta activations direction input_forget linear_before_reset",
      {{"hidden_size", constant_size(t, 2, 2)}});
  if (t.real("clip") > 0) attributes.emplace_back("clip", t.real("clip"));
  NameList inputs = t.inputs();
  if (!t.in(4).empty()) inputs[4] = t.cast(inputs[4], DType::int32);
  t.out(t.emit(t.type().substr(0, t.type().find('@')), inputs, t.output_count(),
               std::move(attributes)));
}

// The first version has the forget gate before the output gate.
void translate_lstm(Translation& t) {
  const int64_t hidden = constant_size(t, 4, 1);
  Integers order;
  for (const int64_t gate : {0, 2, 1, 3}) {
    for (int64_t i = 0; i < hidden; ++i) order.push_back(gate * hidden + i);
  }
  const auto reordered = [&](const Name& rows) {
    return t.unsqueeze(t.op("Gather", {rows, t.list(order)}), {0});
  };
  std::vector<float> forgetting(static_cast<size_t>(4 * hidden));
  std::fill_n(forgetting.begin() + hidden, hidden, t.real("forget_bias"));
  const Name bias =
      t.op("Add", {t.in(3), t.constant(DType::float32, {4 * hidden}, forgetting.data())});
  const Name biases = t.op("Concat", {reordered(bias), reordered(t.in(5))}, {{"axis", 1}});
  const Name y = t.op("LSTM", {t.in(0), reordered(t.in(2)), reordered(t.in(4)), biases, t.in(1)},
                      {{"hidden_size", hidden}});
  t.out(t.op("Squeeze", {y, t.list({1})}));
}

void translate_sequence_ends(Translation& t) {
  const Name steps =
      t.op("Range", {t.whole(1),
                     t.op("Add", {t.op("Gather", {t.sizes(t.in(0), 0), t.whole(0)}), t.whole(1)}),
                     t.whole(1)});
  const auto only = [&](const char* test) {
    const Name is_kept =
        t.op(test, {t.unsqueeze(steps, {1, 2}), t.unsqueeze(t.integers_at(1), {1})});
    return t.op("Where", {is_kept, t.in(0), t.like(0, t.in(0))});
  };
  t.out({only("LessOrEqual"), t.op("ReduceSum", {only("Equal"), t.list({0})}, {{"keepdims", 0}})});
}

Name as_column(Translation& t, const Name& vector) {
  Integers shape(static_cast<size_t>(t.rank(0)), 1);
  shape.front() = -1;
  return t.op("Reshape", {t.cast(vector, DType::float32), t.list(shape)});
}

// Each row's list, which is told by how many lists have ended before it.
Name lists_of(Translation& t, const Name& rows, const Name& lengths) {
  const Name count = t.sizes(rows, 0, 1);
  const Name marks = t.op(
      "ScatterElements",
      {t.op("Expand", {t.whole(0), t.op("Add", {count, t.whole(1)})}),
       t.op("CumSum", {lengths, t.whole(0)}), t.op("Expand", {t.whole(1), t.sizes(lengths, 0)})},
      {{"reduction", std::string("add")}});
  return t.op("Slice", {t.op("CumSum", {marks, t.whole(0)}), t.list({0}), count});
}

void sum_by_lengths(Translation& t, const Name& rows) {
  const Name lengths = t.integers_at(t.input_count() - 1);
  const Name lists = lists_of(t, rows, lengths);
  const Name zeros = t.op(
      "Expand",
      {t.like(0, rows), t.op("Concat", {t.sizes(lengths, 0), t.sizes(rows, 1)}, {{"axis", 0}})});
  // ScatterElements adds in order, where some runtimes' ScatterND races for repeated rows.
  Integers shape(static_cast<size_t>(t.rank(0)), 1);
  shape.front() = -1;
  const Name places = t.op("Expand", {t.op("Reshape", {lists, t.list(shape)}), t.sizes(rows, 0)});
  const Name sums =
      t.op("ScatterElements", {zeros, places, rows}, {{"reduction", std::string("add")}});
  t.out(t.type().ends_with("Mean")
            ? t.op("Div", {sums, as_column(t, t.op("Max", {lengths, t.whole(1)}))})
            : sums);
}

void translate_bags(Translation& t) {
  const Name rows = t.cast(t.op("Gather", {t.in(0), t.in(t.input_count() - 2)}), DType::float32);
  sum_by_lengths(t, t.input_count() == 4 ? t.op("Mul", {rows, as_column(t, t.in(1))}) : rows);
}

// Each slot takes the highest number, from 1, of the entries that name it. The default is row 0.
void translate_mask(Translation& t) {
  const auto mask = t.integers("mask");
  const Name ids = t.integers_at(0);
  const Name lengths = t.in(3).empty() ? t.sizes(ids, 0) : t.integers_at(3);
  const Name ones = t.op("Expand", {t.whole(1), t.sizes(ids, 0)});
  const Name numbers =
      t.op("Where", {t.op("Equal", {t.unsqueeze(ids, {1}), t.list({mask.begin(), mask.end()})}),
                     t.unsqueeze(t.op("CumSum", {ones, t.whole(0)}), {1}), t.whole(0)});
  const Name shape = t.op("Concat", {t.sizes(lengths, 0), t.sizes(numbers, 1)}, {{"axis", 0}});
  const Name places =
      t.op("Expand", {t.unsqueeze(lists_of(t, ids, lengths), {1}), t.sizes(numbers, 0)});
  Name entries = t.op("ScatterElements", {t.op("Expand", {t.whole(0), shape}), places, numbers},
                      {{"reduction", std::string("max")}});
  if (t.in(3).empty()) entries = t.op("Squeeze", {entries, t.list({0})});
  const Name rows = t.op("Concat", {t.unsqueeze(t.in(2), {0}), t.in(1)}, {{"axis", 0}});
  t.out(t.op("Gather", {rows, entries}));
  if (t.output_count() == 2) t.out(1, t.cast(entries, DType::boolean));
}

}  // namespace

void add_sequences(Operators& table) {
  table.add("Attention@2", translate_attention, is_plain_attention);
  table.add("RotaryEmbedding@2", translate_rotary, [](const Node& node) {
    return !node.flag("whole_tables") && node.integer("rotated") >= 0;
  });
  for (const char* name : {"RNN@2", "GRU@2", "LSTM@2"}) table.add(name, translate_layer);
  table.add("LSTM", translate_lstm);
  table.add("SparseToDenseMask", translate_mask);
  table.add("SequenceEnds", translate_sequence_ends);
  for (const char* name : {"SparseLengthsSum", "SparseLengthsMean", "SparseLengthsWeightedSum"})
    table.add(name, translate_bags);
  for (const char* name : {"LengthsSum", "LengthsMean"})
    table.add(name, [](Translation& t) { sum_by_lengths(t, t.in(0)); });
}

}  // namespace opdock::onnx_writer
