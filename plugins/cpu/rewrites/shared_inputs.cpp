// Joins the products of one input, such as attention's three projections. They then share one call
// of the threads, and the rounding or the widening of that input.
#include <map>

#include "fused/names.hpp"
#include "rewrites/matcher.hpp"

namespace opdock::cpu {
namespace {

class SharedInputs : public Matcher {
 public:
  explicit SharedInputs(const RewriteContext& context)
      : Matcher(context), is_joined_(context.node_count()) {}

  void visit(int64_t position, const Node& first) {
    if (is_joined_[position] || !is_bare_product(first)) return;
    std::vector<int64_t> others;
    for (const int64_t reader : c.readers(first.input_name(kLeft))) {
      if (reader > position && can_join(c.node(reader), first, position)) others.push_back(reader);
    }
    if (others.empty()) return;
    Names inputs = padded_inputs(first);
    Names outputs{first.output_name(0)};
    for (const int64_t other : others) {
      Names own = padded_inputs(c.node(other));
      own[kLeftZero] = "";
      if (!is_there(own[kScale], position))
        own[kScale] = nodes.compute("Mul", inputs_of(*maker(own[kScale])));
      inputs.insert(inputs.end(), own.begin() + kWeights, own.end());
      outputs.push_back(c.temporary());
    }
    nodes.add(first.abi()->type, inputs, outputs, {}, first);
    if (!nodes.replace({&position, 1})) return;
    for (size_t i = 0; i < others.size(); ++i) {
      replace(others[i], outputs[i + 1]);
      is_joined_[others[i]] = true;
    }
  }

 private:
  bool is_bare_product(const Node& node) const {
    return is_weighted_product(node.type()) && is_plain(node) && !node.has("steps") &&
           node.output_count() == 1;
  }

  static Names padded_inputs(const Node& node) {
    Names inputs = inputs_of(node);
    inputs.resize(kProductOperands, "");
    return inputs;
  }

  bool is_there(const char* blob, int64_t position) const {
    return *blob == '\0' || c.writer(blob).value_or(-1) < position;
  }

  // Whether the node could be computed by the first, which is at `position`.
  bool can_join(const Node& node, const Node& first, int64_t position) const {
    if (!is_bare_product(node) || node.type() != first.type()) return false;
    for (const char* name : {"trans_b", "block_size", "accuracy_level"}) {
      if (node.find(name) != nullptr && node.integer(name) != first.integer(name)) return false;
    }
    const Names own = padded_inputs(node);
    const Names theirs = padded_inputs(first);
    const auto is_early = [&](const char* blob) { return is_there(blob, position); };
    // Dynamic quantization computes each product's scale just before it.
    const std::optional<Node> scaling =
        is_early(own[kScale]) ? std::nullopt : maker(own[kScale], "Mul");
    return std::string_view(own[kLeft]) == theirs[kLeft] &&
           std::string_view(own[kLeftZero]) == theirs[kLeftZero] && is_early(own[kProductBias]) &&
           (scaling ? std::ranges::all_of(inputs_of(*scaling), is_early) : is_early(own[kScale]));
  }

  std::vector<bool> is_joined_;
};

}  // namespace

void add_shared_inputs(Registry& r) {
  r.rewrite<visit_plain_nodes<SharedInputs>>(
      "cpu.join_products", "Computes products of one input with constant weights in one call.",
      kSharedInputs);
}

}  // namespace opdock::cpu
