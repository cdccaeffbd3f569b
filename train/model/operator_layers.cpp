// Layers that are one operator with its parameters.
#include <cmath>

#include "opdock/standard/window.hpp"
#include "train/model/declared_parameters.hpp"
#include "train/model/layers.hpp"

namespace opdock::train {
namespace {

using host::Attribute;
using host::Operator;

int64_t integer_or(const Operator& op, std::string_view name, int64_t fallback) {
  const Attribute* attribute = op.find(name);
  return attribute == nullptr || attribute->ints.empty() ? fallback : attribute->ints.front();
}

Order order_of(const Operator& op) {
  const Attribute* order = op.find("order");
  return order != nullptr && order->strings.at(0) == "NHWC" ? Order::nhwc : Order::nchw;
}

Shape kernel_of(const Operator& op, int rank) {
  if (const Attribute* kernels = op.find("kernels")) return given_shape(kernels->ints);
  if (op.find("kernel_h") != nullptr) {
    return given_shape(Shape{integer_or(op, "kernel_h", 0), integer_or(op, "kernel_w", 0)});
  }
  require(op.find("kernel") != nullptr, "the kernel size is missing");
  return given_shape(Shape::filled(rank, integer_or(op, "kernel", 0)));
}

// The weights come first. Empty for other operators.
std::vector<Parameter> usual_parameters(const Operator& op, const host::ValueType& type,
                                        int64_t size, bool has_bias) {
  const Shape& input = type.shape;
  const Operator xavier{"XavierFill"};
  const Parameter bias{"b", {size}, constant_fill(0)};
  const auto image = [&] { return ImageShape::of(input, order_of(op)); };
  if (op.type == "FC" && type.storage == Storage::csr) {
    // A row for each feature, so that the gradient is row_sparse.
    const double bound = std::sqrt(3.0 / static_cast<double>(std::max<int64_t>(input[1], 1)));
    return {{"w", {input[1], size}, uniform_fill(bound)}, bias};
  }
  if (op.type == "FC") {
    const int axis = canonical_axis(integer_or(op, "axis", 1), input.rank());
    return {{"w", {size, input.count(axis)}, xavier}, bias};
  }
  if (op.type == "Conv") {
    const ImageShape filters{size,
                             image().channels / std::max<int64_t>(integer_or(op, "group", 1), 1),
                             kernel_of(op, image().extent.rank())};
    const Parameter weights{"w", filters.in(order_of(op)), xavier};
    return has_bias ? std::vector{weights, bias} : std::vector{weights};
  }
  if (op.type == "SpatialBN") {
    const Shape shape{image().channels};
    return {{"scale", shape, constant_fill(1)},
            {"bias", shape, constant_fill(0)},
            {"mean", shape, constant_fill(0), false},
            {"var", shape, constant_fill(1), false}};
  }
  if (op.type == "PRelu") return {{"slope", {image().channels}, constant_fill(0.25F)}};
  return {};
}

std::vector<Parameter> plugins_parameters(NetBuilder& b, const Operator& op, Size size) {
  std::vector<host::ValueType> types;
  types.reserve(op.inputs.size());
  for (const std::string& input : op.inputs) types.push_back(b.type_of(input));
  DeclaredParameters declared =
      declared_parameters(b.registry(), op, types, size.value_or(b.schema().outputs));
  require(!size || declared.depend_on_size || op.find("size") != nullptr, op.type,
          " makes no use of 'size'");
  return std::move(declared.parameters);
}

Parameter listed_parameter(const ListedParameter& listed, const Operator& op, const Flow& input,
                           const Shape& shape, int64_t classes) {
  require(listed.settings.fill || !listed.settings.share.empty(), "the parameter '", listed.name,
          "' lacks 'init'");
  Parameter parameter{listed.name};
  for (const auto& dim :
       listed.shape.value_or(decltype(listed.shape)::value_type{InferredDim::channels})) {
    if (const int64_t* size = std::get_if<int64_t>(&dim)) {
      parameter.shape.append(*size);
    } else if (std::get<InferredDim>(dim) == InferredDim::classes) {
      parameter.shape.append(classes);
    } else if (input.layout == Layout::sequences) {
      parameter.shape.append(shape.count(2));
    } else if (std::get<InferredDim>(dim) == InferredDim::features) {
      parameter.shape.append(shape.count(1));
    } else {
      parameter.shape.append(ImageShape::of(shape, order_of(op)).channels);
    }
  }
  return parameter;
}

}  // namespace

Flow apply_operator(NetBuilder& b, const std::string& part, Operator op,
                    const std::vector<Flow>& inputs, Size size, bool has_bias) {
  for (const Flow& input : inputs) {
    require(input.layout != Layout::lists, "'", input.blob,
            "' is id lists, which only an EmbeddingBag or a Densify takes");
    require(input.layout != Layout::sequences || input.ids == 0, "'", input.blob,
            "' is sequences of ids, which only an Embedding takes");
    op.inputs.push_back(input.blob);
  }
  const Flow& first = inputs.at(0);
  const host::ValueType type = b.type_of(first.blob);
  if (op.type == "FC" && first.layout == Layout::sequences && op.find("axis") == nullptr) {
    op.set(Attribute::integer("axis", 2));
  }
  const bool is_declared = b.registry().at(op.type).abi.declare_parameters != nullptr;
  const bool lists_shapes = std::ranges::any_of(
      b.layer().parameters, [](const ListedParameter& listed) { return listed.shape.has_value(); });
  std::vector<Parameter> usual;
  if (!lists_shapes) {
    require(size || b.schema().outputs > 0 || (op.type != "FC" && op.type != "Conv"),
            "it needs a 'size'");
    usual = is_declared ? plugins_parameters(b, op, size)
                        : usual_parameters(op, type, size.value_or(b.schema().outputs), has_bias);
  }
  for (Parameter parameter : usual) {
    const bool is_weight = is_declared ? op.inputs.size() == inputs.size() : parameter.name == "w";
    if (!part.empty()) parameter.name = concat(part, "_", parameter.name);
    op.inputs.push_back(b.parameter(std::move(parameter), is_weight));
  }
  for (size_t i = 0; usual.empty() && part.empty() && i < b.layer().parameters.size(); ++i) {
    op.inputs.push_back(b.parameter(
        listed_parameter(b.layer().parameters[i], op, first, type.shape, b.schema().outputs)));
  }
  if (op.type == "FC" && !usual.empty() && type.storage == Storage::csr) {
    require(op.attributes.empty(), "FC takes no attributes on csr data");
    const std::string product =
        b.add({"dot", {op.inputs[0], op.inputs[1]}, {b.name(part) + "/product"}});
    op = {"Add", {product, op.inputs[2]}};
  }
  Flow output{b.apply(std::move(op), b.name(part)).outputs.front()};
  const host::ValueType& result = b.type_of(output.blob);
  if (first.layout == Layout::sequences && result.shape.rank() == 3 &&
      result.shape.slice(0, 2) == type.shape.slice(0, 2)) {
    output.layout = Layout::sequences;
    output.lengths = first.lengths;
  }
  return output;
}

Layer operator_layer(Operator op, Size size, bool has_bias) {
  return [op = std::move(op), size, has_bias](NetBuilder& b) {
    return apply_operator(b, "", op, b.inputs(), size, has_bias);
  };
}

}  // namespace opdock::train
