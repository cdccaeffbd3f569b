// A convolution along one axis works on images of height 1. This keeps that axis from one such
// convolution to the next, so that they are fused and keep their channels last, as others do.
#include <map>

#include "rewrites/matcher.hpp"

namespace opdock::cpu {
namespace {

class Signals : public Matcher {
 public:
  using Matcher::Matcher;

  void visit(int64_t position, const Node& node) {
    if (is_convolution(node)) {
      const std::optional<Node> raising = maker(node.input_name(0), "ExpandDims");
      if (!raising || !is_of_height(*raising) || image_of(raising->input_name(0)) == nullptr)
        return;
      Names inputs = inputs_of(node);
      inputs[0] = image_of(raising->input_name(0));
      nodes.add(node.abi()->type, inputs, outputs_of(node), {}, node);
      replace(position);
    } else if (node.type() == "Squeeze" && is_of_height(node) &&
               c.value(node.input_name(0)).rank() == 4) {
      if (const auto before = maker(node.input_name(0)); before && is_convolution(*before))
        images_[node.output_name(0)] = node.input_name(0);
    } else if (!images_.empty() && node.output_count() == 1 &&
               c.has_trait(position, OPD_OPERATOR_ELEMENTWISE)) {
      raise(position, node);
    }
  }

 private:
  static bool is_convolution(const Node& node) {
    return node.type() == "Conv" || node.type() == "ConvTranspose";
  }
  static bool is_of_height(const Node& node) {
    return node.input_count() == 1 && Shape(node.integers("dims")) == Shape{2};
  }

  const char* image_of(const char* signal) const {
    const auto found = images_.find(source(signal));
    return found == images_.end() ? nullptr : found->second;
  }

  void raise(int64_t position, const Node& node) {
    Names inputs = inputs_of(node);
    const auto fits = [&](const char* blob) {
      return c.value(blob).dtype() == DType::float32 &&
             (c.value(blob).rank() == 3 || (c.value(blob).rank() < 3 && number(blob)));
    };
    if (std::ranges::none_of(inputs, [&](const char* blob) { return image_of(blob) != nullptr; }) ||
        !std::ranges::all_of(inputs, fits))
      return;
    for (const char*& blob : inputs) {
      if (c.value(blob).rank() == 3)
        blob = image_of(blob) != nullptr ? image_of(blob)
                                         : nodes.compute("ExpandDims", {blob, list({2})});
    }
    const char* image = nodes.compute(node.abi()->type, inputs, {}, node);
    nodes.add("Squeeze", {image, list({2})}, {node.output_name(0)});
    if (nodes.replace({&position, 1})) images_[node.output_name(0)] = image;
  }

  std::map<std::string_view, const char*> images_;
};

}  // namespace

void add_signals(Registry& r) {
  r.rewrite<visit_plain_nodes<Signals>>(
      "cpu.keep_height", "Keeps signals as images of height 1 between convolutions along one axis.",
      kBeforeConvolutions);
}

}  // namespace opdock::cpu
