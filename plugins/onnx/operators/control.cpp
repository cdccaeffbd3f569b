// Branches, loops, sequences and optionals.
#include "lowering.hpp"

namespace opdock::onnx {
namespace {

void lower_loop(Lowering& l) {
  l.out(l.loop(l.optional(0), l.optional(1), l.inputs(2),
               [&](const Blobs& feeds) { return l.call("body", feeds); }));
}

int64_t entry_or_zero(const Integers& list, size_t index) {
  return index < list.size() ? list[index] : 0;
}

// `inputs` are the states and then the tensors to scan.
size_t state_count(const Lowering& l, const Blobs& inputs) {
  const int64_t scanned = l.integer("num_scan_inputs");
  require(scanned >= 1 && scanned <= std::ssize(inputs), "num_scan_inputs does not fit its inputs");
  return inputs.size() - static_cast<size_t>(scanned);
}

Blobs scan(Lowering& l, const Blobs& inputs, const Integers& directions) {
  const size_t states = state_count(l, inputs);
  const auto flipped = [&](const Blob& x) {
    return l.op("Slice@2", {x, l.list({-1}), l.list({INT64_MIN}), l.list({0}), l.list({-1})});
  };
  Blobs sequences;
  for (size_t i = 0; states + i < inputs.size(); ++i) {
    const Blob steps =
        l.move_axis(inputs[states + i], entry_or_zero(l.integers("scan_input_axes"), i), 0);
    sequences.push_back(entry_or_zero(directions, i) != 0 ? flipped(steps) : steps);
  }
  const Blobs carried(inputs.begin(), inputs.begin() + static_cast<ptrdiff_t>(states));
  Blobs outputs = l.loop(l.sizes(sequences.front(), {0}), "", carried, [&](const Blobs& feeds) {
    Blobs given(feeds.begin() + 2, feeds.end());
    for (const Blob& steps : sequences) given.push_back(l.gather(steps, feeds[0]));
    Blobs results = l.call("body", given);
    results.insert(results.begin(), feeds[1]);
    return results;
  });
  for (size_t i = 0; states + i < outputs.size(); ++i) {
    Blob& stacked = outputs[states + i];
    if (entry_or_zero(l.integers("scan_output_directions"), i) != 0) stacked = flipped(stacked);
    stacked = l.move_axis(stacked, 0, entry_or_zero(l.integers("scan_output_axes"), i));
  }
  return outputs;
}

// Scans only the first `length` steps, and fills up the stacked outputs with zeros.
Blobs scan_start(Lowering& l, Blobs inputs, const Blob& length) {
  const size_t states = state_count(l, inputs);
  const Blob rest = l.op("Sub", {l.sizes(inputs[states], {0}), length});
  const Blob parts = l.join({length, rest}, 0);
  for (Blob& steps : std::span(inputs).subspan(states))
    steps = l.emit("Split", {steps, parts}, 2, {{"axis", 0}}).front();
  Blobs outputs = scan(l, inputs, l.integers("directions"));
  for (Blob& stacked : std::span(outputs).subspan(states))
    stacked = l.op("Pad@2", {stacked, l.join({l.list({0}), rest}, 0), "", l.list({0})});
  return outputs;
}

// In opset 8, everything has a batch axis, and the first input may give each sequence's length.
void lower_scan(Lowering& l) {
  if (l.opset() >= 9) return l.out(scan(l, l.inputs(), l.integers("scan_input_directions")));
  l.out(l.loop(l.sizes(l.in(1), {0}), "", {}, [&](const Blobs& feeds) {
    Blobs inputs = l.inputs(1);
    for (Blob& input : inputs) input = l.gather(input, feeds[0]);
    Blobs results = l.has_input(0)
                        ? scan_start(l, inputs, l.reshape(l.gather(l.in(0), feeds[0]), {1}))
                        : scan(l, inputs, l.integers("directions"));
    results.insert(results.begin(), feeds[1]);
    return results;
  }));
}

Blob empty_sequence(Lowering& l, int64_t element, Arguments arguments = {}) {
  arguments.emplace_back("dtype", element_type(element).held_name());
  return l.op("SequenceConstruct@2", {}, std::move(arguments));
}

void lower_sequence_map(Lowering& l) {
  const GraphProto& body = *l.attribute("body", AttributeProto::kGraph).graph;
  Blobs empties;
  for (const ValueInfoProto& output : body.outputs)
    empties.push_back(empty_sequence(l, output.type.element));
  l.out(l.loop(l.op("SequenceLength@2", {l.in(0)}), "", empties, [&](const Blobs& feeds) {
    Blobs inputs = l.inputs();
    for (Blob& input : inputs)
      input = l.op("SequenceAt@2", {input, feeds[0]}, {{"pass_tensors", 1}});
    Blobs results{feeds[1]};
    for (const Blob& result : l.call("body", inputs))
      results.push_back(l.op("SequenceInsert@2", {feeds[results.size() + 1], result}));
    return results;
  }));
}

void lower_optional(Lowering& l) {
  if (l.has_input(0)) return l.out(l.op("Optional@2", {l.in(0)}));
  const TypeProto type = parse_type(l.attribute("type", AttributeProto::kType).nested);
  l.out(empty_sequence(l, type.element,
                       {{"none", 1}, {"optional", type.kind == TypeProto::Kind::tensor}}));
}

// With layout 1, the batch comes first.
void lower_recurrent(Lowering& l) {
  const bool is_turned = l.flag("layout");
  Blobs inputs = l.inputs();
  for (const size_t i : {0, 5, 6}) {
    if (is_turned && l.has_input(i)) inputs[i] = l.move_axis(inputs[i], 0, 1);
  }
  Blobs outputs = l.emit(concat(l.type(), "@2"), inputs, l.type() == "LSTM" ? 3 : 2,
                         l.pass("activation_alpha activation_beta activations clip direction "
                                "input_forget linear_before_reset"));
  for (size_t o = 0; is_turned && o < outputs.size(); ++o)
    outputs[o] = l.move_axis(outputs[o], o == 0 ? 2 : 1, 0);
  l.out(outputs);
}

}  // namespace

void add_control(Operators& table) {
  table.add("If", 1, [](Lowering& l) {
    l.out(l.branch(
        l.in(0), [&] { return l.call("then_branch", {}); },
        [&] { return l.call("else_branch", {}); }));
  });
  table.add("Loop", Operators::kMany, lower_loop);
  table.add("Scan", Operators::kMany, lower_scan);
  for (const char* name : {"RNN", "GRU", "LSTM"}) table.add(name, 8, lower_recurrent);

  table.add("SequenceEmpty", 0,
            [](Lowering& l) { l.out(empty_sequence(l, l.integer("dtype", kFloatType))); });
  table.same("SequenceConstruct", "SequenceConstruct@2");
  table.same("SequenceInsert", "SequenceInsert@2");
  table.same("SequenceErase", "SequenceErase@2");
  table.same("SequenceAt", "SequenceAt@2");
  table.same("SequenceLength", "SequenceLength@2");
  table.same("SplitToSequence", "SplitToSequence@2", "axis keepdims");
  table.same("ConcatFromSequence", "ConcatFromSequence@2", "axis new_axis");
  table.add("SequenceMap", Operators::kMany, lower_sequence_map);
  table.add("Optional", 1, lower_optional);
  table.same("OptionalHasElement", "OptionalHasElement@2");
  table.same("OptionalGetElement", "OptionalGetElement@2");
}

}  // namespace opdock::onnx
