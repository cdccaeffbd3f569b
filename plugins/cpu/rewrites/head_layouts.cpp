// Lets Attention read and write its heads where they lie, without transposed or repeated copies.
#include "attention/settings.hpp"
#include "fused/names.hpp"
#include "rewrites/matcher.hpp"

namespace opdock::cpu {
namespace {

class HeadLayouts : public Matcher {
 public:
  explicit HeadLayouts(const RewriteContext& context) : Matcher(context, "Attention@2") {}

  void visit(int64_t position, const Node& node) {
    if (node.type() != "Attention@2" || node.output_count() != 1 ||
        node.integer("by_position") != 0)
      return;
    Names inputs = inputs_of(node);
    const std::optional<Repeats> keys = repeats_in(inputs[kKeys]);
    const std::optional<Repeats> values = repeats_in(inputs[kValues]);
    const bool is_grouped =
        keys && values && c.value(keys->heads).dim(1) == c.value(values->heads).dim(1);
    int64_t by_position = 0;
    for (const int input : {kQueries, kKeys, kValues}) {
      const Repeats* repeats =
          !is_grouped || input == kQueries ? nullptr : &*(input == kKeys ? keys : values);
      const char* heads = repeats != nullptr ? repeats->heads : inputs[input];
      std::vector<Node> guards;
      for (; maker(heads, kViewIfEqual); heads = guards.back().input_name(0))
        guards.push_back(*maker(heads));
      if (is_swap(permutation(heads))) {
        heads = maker(heads)->input_name(0);
        by_position |= 1 << input;
      }
      for (const Node& guard : guards)
        heads = nodes.compute(kViewIfEqual, {heads, guard.input_name(1), guard.input_name(2)});
      inputs[input] = repeats != nullptr ? guarded(heads, *repeats) : heads;
    }
    const std::optional<int64_t> reader = only_reader(node.output_name(0));
    if (reader && c.node(*reader).type() == "Transpose" &&
        is_swap(Shape(c.node(*reader).integers("axes")))) {
      position = *reader;
      by_position |= 1 << kResultBit;
    }
    nodes.add(node.abi()->type, inputs, {c.node(position).output_name(0)},
              {{"by_position", by_position}}, node);
    replace(position);
  }

 private:
  static bool is_swap(const Shape& axes) { return axes == Shape{0, 2, 1, 3}; }

  // Each head several times in a row: a new axis that is expanded, and merged with the heads'.
  struct Repeats {
    const char* heads;
    const char* apart;  // with the new axis
    const char* expanded;
    const char* merged;
  };

  std::optional<Repeats> repeats_in(const char* blob) const {
    const std::optional<Node> merging = maker(blob, "Reshape");
    const std::optional<Node> expansion =
        merging ? maker(merging->input_name(0), "Expand@2") : std::nullopt;
    const std::optional<Node> parting = expansion ? maker(expansion->input_name(0)) : std::nullopt;
    if (!parting || (parting->type() != "ExpandDims" && parting->type() != "Reshape"))
      return std::nullopt;
    const Repeats found{parting->input_name(0), parting->output_name(0), expansion->output_name(0),
                        blob};
    const Shape heads = c.value(found.heads).shape();
    const Shape expanded = c.value(found.expanded).shape();
    const bool fits = heads.rank() == 4 && heads.is_known() &&
                      c.value(found.apart).shape() == heads.inserting(2, 1) &&
                      expanded.rank() == 5 && expanded.is_known() &&
                      expanded.with(2, 1) == heads.inserting(2, 1) &&
                      c.value(blob).shape() == heads.with(1, heads[1] * expanded[2]);
    return fits ? std::optional(found) : std::nullopt;
  }

  const char* guarded(const char* x, const Repeats& r) {
    static constexpr int64_t kFour[] = {0, 1, 2, 3};
    static constexpr int64_t kOfFive[] = {0, 1, 3, 4};
    static constexpr int64_t kBesideHeads[] = {0, 2, 3};
    x = assuming_equal(x, r.heads, kFour, r.apart, kOfFive);
    x = assuming_equal(x, r.heads, kFour, r.expanded, kOfFive);
    return assuming_equal(x, r.heads, kBesideHeads, r.merged, kBesideHeads);
  }
};

}  // namespace

void add_head_layouts(Registry& r) {
  r.recognition<visit_plain_nodes<HeadLayouts>>(
      "cpu.stride_heads",
      "Lets Attention take its heads by stride, in place of transposed and repeated copies.",
      kLayouts);
}

}  // namespace opdock::cpu
