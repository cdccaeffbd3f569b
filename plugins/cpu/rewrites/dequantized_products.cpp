// Computes in integers where both factors of a product or a convolution are dequantized bytes.
#include "fused/names.hpp"
#include "opdock/standard/window.hpp"
#include "rewrites/matcher.hpp"

namespace opdock::cpu {
namespace {

class DequantizedProducts : public Matcher {
 public:
  using Matcher::Matcher;

  void visit(int64_t position, const Node& node) {
    const bool is_conv = node.type() == "Conv";
    if (!is_conv && node.type() != "MatMul@2") return;
    const std::optional<Node> x = dequantizing(node.input_name(0));
    const std::optional<Node> w = dequantizing(node.input_name(1));
    if (!x || !w || c.value(x->input_name(1)).count() != 1) return;
    const Tensor weights = c.value(w->input_name(0));
    const bool fits = is_conv ? weights.rank() == 4 && order_of(node) == Order::nchw &&
                                    has_integer_kernel(weights, node.integer("group"))
                              : weights.rank() == 2 && !node.flag("trans_a");
    const auto is_constant = [&](const char* blob) {
      return *blob == '\0' || c.value(blob).is_constant();
    };
    if (!fits || weights.count() == 0 || !std::ranges::all_of(inputs_of(*w), is_constant)) return;
    const int columns_axis = is_conv || node.flag("trans_b") ? 0 : 1;
    if (weights.count() / weights.dim(columns_axis) > INT32_MAX / (255 * 255)) return;  // the sum
    if (c.value(w->input_name(1)).count() != 1 &&
        canonical_axis(w->integer("axis"), weights.rank()) != columns_axis)
      return;

    const auto flat = [&](const Node& from, int input) {
      const bool is_given = input < from.input_count() && *from.input_name(input) != '\0';
      return is_given ? nodes.compute("Reshape", {from.input_name(input), list({-1})}) : "";
    };
    // Reshape refuses a scale that grows with the input.
    const char* x_scale = nodes.compute("Reshape", {x->input_name(1), list({1})});
    Names inputs{x->input_name(0), w->input_name(0), nodes.compute("Mul", {x_scale, flat(*w, 1)}),
                 flat(*x, 2), flat(*w, 2)};
    if (!is_conv) {
      nodes.add(kIntegerProduct, inputs, {node.output_name(0)},
                {{"trans_b", node.flag("trans_b")}});
      return replace(position);
    }
    inputs[kLeft] = nodes.compute("NCHW2NHWC", {inputs[kLeft]});
    inputs.push_back(flat(node, 2));
    nodes.add("NHWC2NCHW", {nodes.compute(kIntegerConv, inputs, {}, node)}, {node.output_name(0)});
    replace(position);
  }

 private:
  std::optional<Node> dequantizing(const char* blob) const {
    const std::optional<Node> node = maker(blob, "DequantizeLinear@2");
    if (!node || !gives_floats(*node) || node->integer("block_size") != 0) return std::nullopt;
    const DType dtype = c.value(node->input_name(0)).dtype();
    const bool has_other_zero = node->input_count() > 2 && *node->input_name(2) != '\0' &&
                                c.value(node->input_name(2)).dtype() != dtype;
    return (dtype == DType::int8 || dtype == DType::uint8) && !has_other_zero ? node : std::nullopt;
  }
};

}  // namespace

void add_dequantized_products(Registry& r) {
  r.rewrite<visit_plain_nodes<DequantizedProducts>>(
      "cpu.multiply_integers",
      "Computes products and convolutions of dequantized bytes in integers.",
      kBeforeConvolutions + 1, nullptr, {"DequantizeLinear@2"});
}

}  // namespace opdock::cpu
