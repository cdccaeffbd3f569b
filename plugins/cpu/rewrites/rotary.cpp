// Recognises x cos + concat(-second half of x, first half) sin.
#include "opdock/standard/rearrange.hpp"
#include "rewrites/matcher.hpp"

namespace opdock::cpu {
namespace {

class Rotations : public Matcher {
 public:
  explicit Rotations(const RewriteContext& context) : Matcher(context, "RotaryEmbedding@2") {}

  void visit(int64_t position, const Node& node) {
    if (node.type() != "Add" || !gives_floats(node) || c.value(node.output_name(0)).rank() != 4)
      return;
    for (const int order : {0, 1, 2, 3}) {
      const auto straight = maker(node.input_name(order / 2), "Mul");
      const auto crossed = maker(node.input_name(1 - order / 2), "Mul");
      if (!straight || !crossed) return;
      const std::optional<Halves> halves = swapped_halves(crossed->input_name(order % 2));
      if (!halves ||
          (!same(straight->input_name(0), halves->x) && !same(straight->input_name(1), halves->x)))
        continue;
      const char* cosines = other_input(*straight, halves->x);
      const char* sines = crossed->input_name(1 - order % 2);
      const Shape x = c.value(halves->x).shape();
      const Shape tables = c.value(cosines).shape();
      if (x.rank() != 4 || !x.is_known() || tables != c.value(sines).shape() || tables.rank() < 2 ||
          (tables != x.with(1, 1) &&
           tables != Shape::filled(tables.rank() - 2, 1).append(x.slice(2)))) {
        return;
      }
      static constexpr int64_t kLast[] = {3};
      nodes.add("RotaryEmbedding@2",
                {assuming_equal(halves->x, halves->first, kLast, halves->second, kLast),
                 as_table(cosines), as_table(sines)},
                {node.output_name(0)}, {{"whole_tables", 1}, {"rotated", 0}});
      return replace(position);
    }
  }

 private:
  struct Halves {
    const char* x;
    const char* first;
    const char* second;
  };

  std::optional<Node> slice_of_last_axis(const char* blob) const {
    const std::optional<Node> slice = maker(blob, "Slice@2");
    const bool fits = slice && slice->input_count() >= 4 &&
                      (number(slice->input_name(3)) == 3 || number(slice->input_name(3)) == -1) &&
                      (slice->input_count() == 4 || number(slice->input_name(4)) == 1);
    return fits ? slice : std::nullopt;
  }

  std::optional<Halves> swapped_halves(const char* blob) const {
    const std::optional<Node> joined = maker(blob, "Concat");
    if (!joined || joined->input_count() != 2 || joined->flag("add_axis") ||
        c.value(blob).rank() != 4 || joining_axis(*joined, 4) != 3)
      return std::nullopt;
    const std::optional<Node> negation = maker(joined->input_name(0), "Negative");
    const std::optional<Node> second =
        negation ? slice_of_last_axis(negation->input_name(0)) : std::nullopt;
    const std::optional<Node> first = slice_of_last_axis(joined->input_name(1));
    if (!first || !second || !same(first->input_name(0), second->input_name(0)))
      return std::nullopt;
    const Halves halves{first->input_name(0), first->output_name(0), second->output_name(0)};
    const int64_t size = c.value(halves.x).dim(-1);
    const bool are_halves =
        number(first->input_name(1)) == 0 && number(second->input_name(2)) >= INT32_MAX &&
        2 * c.value(halves.first).dim(-1) == size && 2 * c.value(halves.second).dim(-1) == size;
    return are_halves ? std::optional(halves) : std::nullopt;
  }

  // batch x length x size. Squeeze refuses a table for each head.
  const char* as_table(const char* blob) {
    const int rank = c.value(blob).rank();
    if (rank < 4)
      blob = nodes.compute("ExpandDims", {blob, list(rank == 2 ? Shape{0, 1} : Shape{0})});
    return nodes.compute("Squeeze", {blob, list({1})});
  }
};

}  // namespace

void add_rotary_recognition(Registry& r) {
  r.recognition<visit_plain_nodes<Rotations>>(
      "cpu.recognise_rotary", "Turns a rotary embedding that is spelt out into one operator.",
      kRecognition);
}

}  // namespace opdock::cpu
