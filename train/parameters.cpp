#include "train/parameters.hpp"

#include <cmath>

#include "opdock/window.hpp"

namespace opdock::train {
namespace {

using host::Attribute;

host::Operator constant(float value) {
  return {.type = "ConstantFill", .attributes = {Attribute::real("value", value)}};
}

host::Operator uniform(double bound) {
  const auto high = static_cast<float>(bound);
  return {.type = "UniformFill",
          .attributes = {Attribute::real("min", -high), Attribute::real("max", high)}};
}

int64_t integer_or(const host::Operator& op, std::string_view name, int64_t fallback) {
  const Attribute* attribute = op.find(name);
  return attribute == nullptr || attribute->ints.empty() ? fallback : attribute->ints.front();
}

Order order_of(const host::Operator& op) {
  const Attribute* order = op.find("order");
  return order != nullptr && order->strings.at(0) == "NHWC" ? Order::nhwc : Order::nchw;
}

Shape kernel_of(const host::Operator& op, int rank) {
  if (const Attribute* kernels = op.find("kernels")) return given_shape(kernels->ints);
  if (op.find("kernel_h") != nullptr) {
    return given_shape(Shape{integer_or(op, "kernel_h", 0), integer_or(op, "kernel_w", 0)});
  }
  require(op.find("kernel") != nullptr, "the kernel size is missing");
  return given_shape(Shape::filled(rank, integer_or(op, "kernel", 0)));
}

std::vector<Parameter> listed_parameters(const LayerSpec& layer, const Shape& input,
                                         int64_t classes) {
  std::vector<Parameter> parameters;
  for (const ParameterSpec& spec : layer.parameters) {
    Shape shape;
    for (const auto& dim : spec.shape) {
      if (const int64_t* size = std::get_if<int64_t>(&dim)) {
        shape.append(*size);
      } else if (std::get<InferredDim>(dim) == InferredDim::channels) {
        shape.append(ImageShape::of(input, order_of(layer.op)).channels);
      } else {
        shape.append(std::get<InferredDim>(dim) == InferredDim::features ? input.count(1)
                                                                         : classes);
      }
    }
    parameters.push_back({spec.name, shape, spec.fill, spec.is_trained});
  }
  return parameters;
}

}  // namespace

bool has_sized_weights(std::string_view type) { return type == "FC" || type == "Conv"; }

std::vector<Parameter> parameters_of(const LayerSpec& layer, const host::ValueType& type,
                                     DataSizes sizes) {
  const Shape& input = type.shape;
  const int64_t classes = sizes.classes;
  if (!layer.parameters.empty()) return listed_parameters(layer, input, classes);
  const host::Operator& op = layer.op;
  const int64_t size = layer.size.value_or(classes);
  const host::Operator fill = layer.fill.value_or(host::Operator{"XavierFill"});
  const auto image = [&] { return ImageShape::of(input, order_of(op)); };
  if (layer.is_embedding) {
    return {{"table",
             {sizes.ids, size},
             layer.fill.value_or(uniform(1.0 / static_cast<double>(size))),
             true,
             layer.storage}};
  }
  if (op.type == "FC" && type.storage == Storage::csr) {
    // A row for each feature, so that the gradient is row_sparse.
    const double bound = std::sqrt(3.0 / static_cast<double>(std::max<int64_t>(input[1], 1)));
    return {{"w", {input[1], size}, layer.fill.value_or(uniform(bound))},
            {"b", {size}, constant(0)}};
  }
  if (op.type == "FC") {
    return {
        {"w", {size, input.count(canonical_axis(integer_or(op, "axis", 1), input.rank()))}, fill},
        {"b", {size}, constant(0)}};
  }
  if (op.type == "Conv") {
    const ImageShape filters{size,
                             image().channels / std::max<int64_t>(integer_or(op, "group", 1), 1),
                             kernel_of(op, image().extent.rank())};
    return {{"w", filters.in(order_of(op)), fill}, {"b", {size}, constant(0)}};
  }
  if (op.type == "SpatialBN") {
    const Shape shape{image().channels};
    return {{"scale", shape, constant(1)},
            {"bias", shape, constant(0)},
            {"mean", shape, constant(0), false},
            {"var", shape, constant(1), false}};
  }
  if (op.type == "PRelu") return {{"slope", {image().channels}, constant(0.25F)}};
  return {};
}

}  // namespace opdock::train
