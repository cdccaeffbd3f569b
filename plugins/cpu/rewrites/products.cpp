// Gives a product with constant weights the scale and the bias that follow it.
#include "fused/names.hpp"
#include "rewrites/matcher.hpp"

namespace opdock::cpu {
namespace {

class Products : public Matcher {
 public:
  using Matcher::Matcher;

  void visit(int64_t position, const Node& node) {
    const bool is_float = node.type() == "MatMul@2" && gives_floats(node) &&
                          !node.flag("trans_a") && c.value(node.input_name(1)).rank() == 2 &&
                          c.value(node.input_name(1)).is_constant();
    if (!is_float && (!is_weighted_product(node.type()) || node.output_count() > 1)) return;
    Names inputs = inputs_of(node);
    if (inputs.size() > kProductOperands || (!is_float && node.has("steps"))) return;
    inputs.resize(kProductOperands, "");
    const char* y = node.output_name(0);
    const int64_t columns = c.value(y).dim(-1);
    if (!gives_floats(node)) {
      const std::optional<int64_t> cast = only_reader(y);
      if (!cast || c.node(*cast).type() != "Cast" || !gives_floats(c.node(*cast))) return;
      position = *cast;
      if (!take_row(position, "Mul", columns, inputs[kScale]) &&
          !take_row(position, "Mul", 1, inputs[kScale]))
        inputs[kScale] = scalar(1);
    }
    if (*inputs[kProductBias] == '\0') take_row(position, "Add", columns, inputs[kProductBias]);
    const Names outputs{c.node(position).output_name(0)};
    is_float ? nodes.add(kFloatProduct, inputs, outputs, {{"trans_b", node.flag("trans_b")}})
             : nodes.add(node.abi()->type, inputs, outputs, {}, node);
    replace(position);
  }

 private:
  // Whether the node after `position` applies a row. If so, the position moves there.
  bool take_row(int64_t& position, std::string_view type, int64_t columns, const char*& row) const {
    const char* y = c.node(position).output_name(0);
    const std::optional<int64_t> reader = only_reader(y);
    if (!reader || c.node(*reader).type() != type) return false;
    const char* other = other_input(c.node(*reader), y);
    // A residual of a single row is no bias at other sizes.
    const bool stays_a_row = c.value(other).is_constant() || c.value(other).rank() <= 1;
    if (same(other, y) || !stays_a_row || !is_row(other, columns, c.value(y).rank())) return false;
    row = other;
    position = *reader;
    return true;
  }
};

}  // namespace

void add_product_fusion(Registry& r) {
  r.rewrite<visit_plain_nodes<Products>>(
      "cpu.fuse_products",
      "Fuses a product with constant weights with the scale and the bias after it.", kProducts);
}

}  // namespace opdock::cpu
