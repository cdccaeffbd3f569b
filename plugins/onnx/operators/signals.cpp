// Signals, windows, text and packed codes.
#include <numbers>

#include "lowering.hpp"

namespace opdock::onnx {
namespace {

Text output_type(Lowering& l) {
  return element_type(l.integer("output_datatype", kFloatType)).held_name();
}

// a - b cos(2 pi n / N) + c cos(4 pi n / N)
void give_window(Lowering& l, double a, double b, double c) {
  const Blob size = l.cast(l.in(0), DType::int64);
  const Blob period =
      l.cast(l.op("Sub", {size, l.whole(l.integer("periodic", 1) != 0 ? 0 : 1)}), DType::float64);
  const Blob turns = l.op("Div", {l.cast(l.count_to(size), DType::float64), period});
  const auto wave = [&](double height, double frequency) {
    return l.op(
        "Mul",
        {l.op("Cos@2",
              {l.op("Mul", {turns, l.scalar(2 * std::numbers::pi * frequency, DType::float64)})}),
         l.scalar(height, DType::float64)});
  };
  l.out(l.op("Cast@2",
             {l.op("Add", {l.op("Sub", {l.scalar(a, DType::float64), wave(b, 1)}), wave(c, 2)})},
             {{"to", output_type(l)}}));
}

void lower_hamming(Lowering& l) {
  l.opset() < 29 ? give_window(l, 25.0 / 46, 21.0 / 46, 0)
                 : give_window(l, l.real("alpha", 0.54F), l.real("beta", 0.46F), 0);
}

void lower_dft(Lowering& l) {
  const Blob axis = l.has_input(2) ? l.in(2) : l.whole(l.opset() < 20 ? l.integer("axis", 1) : -2);
  l.out(l.op("DFT@2", {l.in(0), l.optional(1), axis}, l.pass("inverse onesided")));
}

void lower_stft(Lowering& l) {
  const auto number = [&](const Blob& x) { return l.reshape(l.cast(x, DType::int64), {1}); };
  const Blob total = l.sizes(l.in(0), {1});
  Blob length = l.has_input(2) ? l.sizes(l.in(2), {0}) : total;
  if (l.has_input(3)) length = number(l.in(3));
  const Blob starts =
      l.op("Range@2",
           {l.whole(0), l.op("Add", {l.op("Sub", {total, length}), l.whole(1)}), number(l.in(1))});
  Blob frames = l.gather(l.in(0), l.op("Add", {l.unsqueeze(starts, {1}), l.count_to(length)}), 1);
  if (l.has_input(2)) frames = l.op("Mul", {frames, l.unsqueeze(l.in(2), {1})});
  l.out(l.op("DFT@2", {frames, "", l.whole(2)}, {{"onesided", l.integer("onesided", 1)}}));
}

}  // namespace

void add_signals(Operators& table) {
  table.add("HannWindow", 1, [](Lowering& l) { give_window(l, 0.5, 0.5, 0); });
  table.add("HammingWindow", 1, lower_hamming);
  table.add("BlackmanWindow", 1, [](Lowering& l) { give_window(l, 0.42, 0.5, 0.08); });
  table.add("DFT", 3, lower_dft);
  table.add("STFT", 4, lower_stft);
  table.add("MelWeightMatrix", 5, [](Lowering& l) {
    l.out(l.op("Cast@2", {l.op("MelWeightMatrix@2", l.inputs())}, {{"to", output_type(l)}}));
  });

  table.same("StringConcat", "StringConcat@2");
  table.same("StringNormalizer", "StringNormalizer@2",
             "case_change_action is_case_sensitive stopwords");
  table.add("StringSplit", 1, [](Lowering& l) {
    l.out(l.emit("StringSplit@2", l.inputs(), 2, l.pass("delimiter maxsplit")));
  });
  table.same("RegexFullMatch", "RegexFullMatch@2", "pattern");
  table.same("TfIdfVectorizer", "TfIdfVectorizer@2",
             "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes "
             "pool_int64s pool_strings weights");

  table.add("Pack", 1, [](Lowering& l) {
    const int64_t axis = l.integer("axis", -1);
    const Blob words =
        l.op("PackDigits@2", {l.move_axis(l.in(0), axis, -1)},
             l.pass("bits radix group_size",
                    {{"to", element_type(l.integer("output_type", 2)).held_name()}}));
    l.out(l.move_axis(words, -1, axis));
  });
  table.add("Unpack", 2, [](Lowering& l) {
    const int64_t axis = l.integer("axis", -1);
    l.out(l.move_axis(l.op("UnpackDigits@2", {l.move_axis(l.in(0), axis, -1), l.in(1)},
                           l.pass("bits radix group_size")),
                      -1, axis));
  });
}

}  // namespace opdock::onnx
