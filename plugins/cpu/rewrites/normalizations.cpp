// Recognises layer and RMS normalization along the last axis.
#include "rewrites/matcher.hpp"

namespace opdock::cpu {
namespace {

class Normalizations : public Matcher {
 public:
  explicit Normalizations(const RewriteContext& context) : Matcher(context, "LayerNorm") {}

  void visit(int64_t position, const Node& node) {
    if ((node.type() != "Div" && node.type() != "Mul") || !gives_floats(node)) return;
    for (const int side : {0, 1}) {
      const char* x = node.input_name(side);
      const char* other = node.input_name(1 - side);
      const char* square = node.type() == "Mul" ? under_inverse_root(other)
                                                : (side == 0 ? input_of(other, "Sqrt") : nullptr);
      const std::optional<double> epsilon =
          square == nullptr ? std::nullopt : added_to_mean_square(square, x);
      if (epsilon && c.value(x).rank() == c.value(node.output_name(0)).rank())
        return put(position, x, *epsilon);
    }
  }

 private:
  const char* input_of(const char* blob, std::string_view type) const {
    const std::optional<Node> node = maker(blob, type);
    return node ? node->input_name(0) : nullptr;
  }
  const char* base_of(const char* blob, float exponent) const {
    const std::optional<Node> node = maker(blob, "Pow");
    return node && node->has("exponent") && node->real("exponent") == exponent ? node->input_name(0)
                                                                               : nullptr;
  }

  const char* under_inverse_root(const char* blob) const {
    const char* root = input_of(blob, "Reciprocal@2");
    if (const auto quotient = maker(blob, "Div"); quotient && number(quotient->input_name(0)) == 1)
      root = quotient->input_name(1);
    return root == nullptr ? base_of(blob, -0.5F) : input_of(root, "Sqrt");
  }

  // What a blob holds the means of the rows of.
  const char* averaged(const char* blob) const {
    const std::optional<Node> mean = maker(blob, "ReduceMean");
    if (!mean || !mean->flag("keepdims") || mean->integers("axes").size() != 1) return nullptr;
    const int rank = c.value(blob).rank();
    return canonical_axis(mean->integers("axes")[0], rank) == rank - 1 ? mean->input_name(0)
                                                                       : nullptr;
  }

  bool is_square(const char* blob, const char* x) const {
    if (const auto both = maker(blob, "Mul"))
      return same(both->input_name(0), x) && same(both->input_name(1), x);
    const char* base = maker(blob, "Sqr") ? input_of(blob, "Sqr") : base_of(blob, 2);
    return base != nullptr && same(base, x);
  }

  std::optional<double> added_to_mean_square(const char* blob, const char* x) const {
    const std::optional<Node> sum = maker(blob, "Add");
    for (int side = 0; sum && side < 2; ++side) {
      const char* squares = averaged(sum->input_name(side));
      if (squares != nullptr && is_square(squares, x)) return number(sum->input_name(1 - side));
    }
    return std::nullopt;
  }

  // The row that the node after `position` applies, which then moves on. Empty if there is none.
  const char* take_row(int64_t& position, std::string_view type) {
    const char* y = c.node(position).output_name(0);
    const std::optional<int64_t> reader = only_reader(y);
    if (!reader || c.node(*reader).type() != type) return "";
    const char* row = other_input(c.node(*reader), y);
    // While they train, weights are no constants.
    const bool stays_a_row = c.value(row).is_constant() || c.value(row).rank() == 1;
    if (!stays_a_row || same(row, y) ||
        !is_row(row, c.value(y).dim(-1), c.value(y).rank(), c.value(y).dtype()))
      return "";
    position = *reader;
    return c.value(row).rank() == 1 ? row : nodes.compute("Reshape", {row, list({-1})});
  }

  void put(int64_t position, const char* x, double epsilon) {
    const std::optional<Node> centring = maker(x, "Sub");
    const char* whole = centring ? averaged(centring->input_name(1)) : nullptr;
    const bool is_centred = whole != nullptr && same(whole, centring->input_name(0));
    const char* scale = take_row(position, "Mul");
    if (!is_centred && *scale == '\0') return;
    const Names inputs =
        is_centred ? Names{whole, scale, take_row(position, "Add")} : Names{x, scale};
    nodes.add(is_centred ? "LayerNorm@2" : "RMSNorm@2", inputs, {c.node(position).output_name(0)},
              {{"epsilon", epsilon}});
    replace(position);
  }
};

}  // namespace

void add_normalization_recognition(Registry& r) {
  r.recognition<visit_plain_nodes<Normalizations>>(
      "cpu.recognise_normalizations",
      "Turns layer and RMS normalizations that are spelt out into one operator each.",
      kRecognition);
}

}  // namespace opdock::cpu
