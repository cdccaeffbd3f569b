// Recognises the activations that are x times a gate of x: GELU, SiLU and hard swish.
#include <numbers>

#include "rewrites/matcher.hpp"

namespace opdock::cpu {
namespace {

using Cubic = std::array<double, 4>;  // from the constant term up

class Gates : public Matcher {
 public:
  explicit Gates(const RewriteContext& context) : Matcher(context, "Gelu") {}

  void visit(int64_t, const Node& gate) {
    const std::string_view type = gate.type();
    const bool is_raised = type == "Erf@2" || type == "Tanh";
    if ((!is_raised && type != "Sigmoid" && type != "Clip" && type != "HardSigmoid@2") ||
        !gives_floats(gate))
      return;
    const char* blob = gate.output_name(0);
    if (is_raised) {
      const auto reader = only_reader(blob);
      if (!reader || c.node(*reader).type() != "Add" ||
          number(other_input(c.node(*reader), blob)) != 1)
        return;
      blob = c.node(*reader).output_name(0);
    }
    // The gate is multiplied by x once, and by any numbers, in any order.
    std::optional<Form> form;
    double factor = 1;
    for (auto reader = only_reader(blob); reader; reader = only_reader(blob)) {
      const Node node = c.node(*reader);
      if (const Multiple scaled = as_multiple(node.output_name(0)); same(scaled.blob, blob)) {
        factor *= scaled.factor;
      } else {
        if (node.type() != "Mul" || form) return;
        form = find_form(gate, other_input(node, blob), factor);
        if (!form) return;
      }
      blob = node.output_name(0);
      if (!form || !is_about(factor, form->factor)) continue;
      if (c.value(blob).rank() != c.value(form->x).rank()) return;
      nodes.add(form->type, {form->x}, {blob}, form->settings);
      return replace(*reader);
    }
  }

 private:
  // The operator is `factor` times x times the gate.
  struct Form {
    const char* x;
    const char* type;
    double factor;
    std::vector<Setting> settings = {};
  };

  // For a multiple of x, whose number goes into `factor`.
  std::optional<Form> find_form(const Node& gate, const char* x, double& factor) const {
    for (;;) {
      if (const auto argument = as_cubic(gate.input_name(0), x, 0))
        return form_of(gate, *argument, x);
      const Multiple inner = as_multiple(x);
      if (inner.blob == x) return std::nullopt;
      x = inner.blob;
      factor *= inner.factor;
    }
  }

  static std::optional<Form> form_of(const Node& gate, const Cubic& argument, const char* x) {
    const auto is_of = [&](std::string_view type, const Cubic& wanted) {
      return gate.type() == type && std::ranges::equal(argument, wanted, is_about);
    };
    const auto has = [&](const char* name, double value) {
      return gate.find(name) != nullptr && is_about(gate.real(name), value);
    };
    constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    if (is_of("Erf@2", {0, 1 / std::numbers::sqrt2})) return Form{x, "Gelu", 0.5};
    if (is_of("Tanh", {0, kSlope, 0, 0.044715 * kSlope}))
      return Form{x, "Gelu", 0.5, {{"fast_gelu", 1}}};
    if (is_of("Sigmoid", {0, argument[1]})) return Form{x, "Swish@2", 1, {{"alpha", argument[1]}}};
    if (is_of("Clip", {3, 1}) && has("min", 0) && has("max", 6))
      return Form{x, "HardSwish@2", 1.0 / 6};
    if (is_of("HardSigmoid@2", {0, 1}) && has("alpha", 1.0 / 6) && has("beta", 0.5))
      return Form{x, "HardSwish@2", 1};
    return std::nullopt;
  }

  static std::optional<Cubic> product(const std::optional<Cubic>& a,
                                      const std::optional<Cubic>& b) {
    if (!a || !b) return std::nullopt;
    Cubic result{};
    for (size_t i = 0; i < result.size(); ++i) {
      for (size_t j = 0; j < result.size(); ++j) {
        const double term = (*a)[i] * (*b)[j];
        if (term != 0 && i + j >= result.size()) return std::nullopt;
        if (term != 0) result[i + j] += term;
      }
    }
    return result;
  }

  std::optional<Cubic> as_cubic(const char* blob, const char* x, int depth) const {
    constexpr int kDeepest = 6;
    if (same(blob, x)) return Cubic{0, 1};
    if (const auto value = number(blob)) return Cubic{*value};
    const std::optional<Node> node = maker(blob);
    if (!node || depth == kDeepest) return std::nullopt;
    const auto term = [&](int input) { return as_cubic(node->input_name(input), x, depth + 1); };
    if (const Multiple inner = as_multiple(blob); inner.blob != blob)
      return product(as_cubic(inner.blob, x, depth + 1), Cubic{inner.factor});
    if (node->type() == "Mul") return product(term(0), term(1));
    if (node->type() == "Sqr") return product(term(0), term(0));
    if (node->type() == "Pow" && node->has("exponent") &&
        (node->real("exponent") == 2 || node->real("exponent") == 3)) {
      const auto base = term(0);
      return product(product(base, base), node->real("exponent") == 3 ? base : Cubic{1});
    }
    if (node->type() != "Add") return std::nullopt;
    std::optional<Cubic> sum = term(0);
    const std::optional<Cubic> second = sum ? term(1) : std::nullopt;
    if (!sum || !second) return std::nullopt;
    std::ranges::transform(*sum, *second, sum->begin(), std::plus());
    return sum;
  }
};

}  // namespace

void add_gate_recognition(Registry& r) {
  r.recognition<visit_plain_nodes<Gates>>(
      "cpu.recognise_gates",
      "Turns GELU, SiLU and hard swish that are spelt out into one operator each.", kRecognition);
}

}  // namespace opdock::cpu
