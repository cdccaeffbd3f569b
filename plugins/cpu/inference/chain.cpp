#include "inference/chain.hpp"

#include "opdock/standard/broadcast.hpp"
#include "simd/formulas.hpp"

namespace opdock::cpu {
namespace {

// Only an empty image can have more, and the terms for them would take memory.
constexpr int64_t kMostChannels = 1 << 24;

bool is_float(const Tensor& value) {
  return value.dtype() == DType::float32 && value.storage() == Storage::dense;
}

bool is_float_constant(const Tensor& value) {
  return is_float(value) && value.is_constant() && value.has_contents();
}

// The first input, unless that is a constant beside the image.
int image_input(const RewriteContext& c, const Node& node) {
  const bool is_binary =
      node.type() == "Add" || node.type() == "Sub" || node.type() == "Mul" || node.type() == "Div";
  return is_binary && !node.flag("broadcast") && c.value(node.input_name(0)).is_constant() ? 1 : 0;
}

}  // namespace

bool is_image(const Tensor& value) {
  const bool is_byte = value.dtype() == DType::int8 || value.dtype() == DType::uint8;
  return value.rank() == 4 && value.storage() == Storage::dense && (is_byte || is_float(value));
}

bool is_image_node(const RewriteContext& c, const Node& node) {
  return node.device() == "cpu" && *node.abi()->engine == '\0' && node.input_count() > 0 &&
         node.output_count() > 0 && is_image(c.value(node.output_name(0))) &&
         is_image(c.value(node.input_name(image_input(c, node))));
}

bool is_plain_image_node(const RewriteContext& c, const Node& node) {
  return is_image_node(c, node) && is_float(c.value(node.output_name(0))) &&
         is_float(c.value(node.input_name(image_input(c, node))));
}

bool has_one_used_output(const RewriteContext& c, const Node& node) {
  for (int o = 1; o < node.output_count(); ++o) {
    if (c.is_observed(node.output_name(o)) || !c.readers(node.output_name(o)).empty()) return false;
  }
  return true;
}

Chain::Chain(const RewriteContext& c, int64_t first, const std::vector<bool>& is_taken) : c_(c) {
  const Node head = c.node(first);
  input = output = head.input_name(image_input(c, head));
  if (head.type() == "Conv") order = order_of(head);
  channels = ImageShape::of(c.value(head.output_name(0)).shape(), order).channels;
  for (int64_t position = first;
       channels > 0 && channels <= kMostChannels && !is_taken[position];) {
    const Node node = c.node(position);
    if (!is_plain_image_node(c, node) || !has_one_used_output(c, node)) return;
    const bool goes_on = (position == first && take_convolution(node)) ||
                         (residual == nullptr && (take_step(node) || take_residual(node)));
    if (!goes_on && !take_activation(node)) return;
    positions.push_back(position);
    output = node.output_name(0);
    if (!goes_on || !c.is_private(output)) return;
    position = c.readers(output).front();
  }
}

bool Chain::take_convolution(const Node& node) {
  has_convolution = node.type() == "Conv" && is_float_constant(c_.value(node.input_name(1))) &&
                    (node.input_count() == 2 || add_step(ChannelStep::add, node, 2));
  return has_convolution;
}

bool Chain::add_step(ChannelStep step, const Node& node, int first_input) {
  const std::span names(node.abi()->inputs + first_input, operand_count(step));
  std::vector<std::span<const float>> values;
  for (const char* name : names) {
    if (!is_float_constant(c_.value(name))) return false;
    values.push_back(c_.value(name).elements<float>());
  }
  const float step_epsilon = step == ChannelStep::batch_norm ? node.real("epsilon") : epsilon;
  std::vector<ComposedSteps> composed = composed_;
  composed.resize(channels);
  for (int64_t k = 0; k < channels; ++k) {
    composed[k].take(step, k, step_epsilon, [&](int index) { return values[index]; });
    if (!composed[k].is_accurate()) return false;
  }
  composed_ = std::move(composed);
  epsilon = step_epsilon;
  steps.push_back(static_cast<int64_t>(step));
  operands.insert(operands.end(), names.begin(), names.end());
  return true;
}

bool Chain::take_step(const Node& node) {
  const int side = image_input(c_, node);
  const std::string_view type = node.type();
  if (node.input_name(side) != std::string_view(output) || (side == 1 && type == "Sub"))
    return false;
  if (type == "SpatialBN") {
    const bool is_second =
        std::ranges::count(steps, static_cast<int64_t>(ChannelStep::batch_norm)) > 0;
    return !is_second && node.flag("is_test") && order_of(node) == order &&
           add_step(ChannelStep::batch_norm, node, 1);
  }
  if (type != "Add" && type != "Sub" && type != "Mul") return false;
  const Shape image = c_.value(output).shape();
  const Shape operand =
      BroadcastRule(node).apply(image, c_.value(node.input_name(1 - side)).shape()).b;
  const int axis = order == Order::nchw ? 1 : 3;
  if (operand.without(axis) != Shape{1, 1, 1} || image[axis] != channels) return false;
  return add_step(type == "Add" ? ChannelStep::add
                                : (type == "Sub" ? ChannelStep::subtract : ChannelStep::multiply),
                  node, 1 - side);
}

bool Chain::take_residual(const Node& node) {
  if (!has_convolution || (node.type() != "Sum" && node.type() != "Add") || node.input_count() != 2)
    return false;
  const char* other = node.input_name(node.input_name(0) == std::string_view(output) ? 1 : 0);
  const Shape shape = c_.value(output).shape();
  // Add may broadcast. Known shapes rule that out, and for later sizes FusedConv's inference does.
  if (other == std::string_view(output) || !is_float(c_.value(other)) ||
      (node.type() == "Add" && (!shape.is_known() || c_.value(other).shape() != shape))) {
    return false;
  }
  residual = other;
  return true;
}

bool Chain::take_activation(const Node& node) {
  if (node.input_name(0) != std::string_view(output)) return false;
  if (node.type() == "PRelu") {
    is_sloped = order_of(node) == order && add_step(ChannelStep::slope, node, 1);
    return is_sloped;
  }
  const FormulaLoops* loops = node.input_count() == 1 ? find_formula(node) : nullptr;
  if (loops == nullptr || loops->formula->fusable == nullptr) return false;
  const PiecewiseLinear form = loops->formula->fusable(node);
  if (!(form.least <= form.most)) return false;
  bounds = {form.least, form.most};
  is_sloped = form.slope.has_value();
  slope = form.slope.value_or(0);
  return true;
}

}  // namespace opdock::cpu
