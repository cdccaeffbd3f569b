#include "train/model/parameters.hpp"

namespace opdock::train {

using host::Attribute;

void ParameterSettings::apply_to(Parameter& parameter) const {
  parameter.fill = fill.value_or(parameter.fill);
  parameter.is_trained = is_trained.value_or(parameter.is_trained);
  parameter.dtype = dtype.value_or(parameter.dtype);
  parameter.rate_multiplier = rate_multiplier.value_or(parameter.rate_multiplier);
  parameter.decay_multiplier = decay_multiplier.value_or(parameter.decay_multiplier);
  if (optimizer != nullptr) parameter.optimizer = optimizer;
}

host::Operator constant_fill(float value) {
  return {.type = "ConstantFill", .attributes = {Attribute::real("value", value)}};
}

host::Operator uniform_fill(double bound) {
  const auto high = static_cast<float>(bound);
  return {.type = "UniformFill",
          .attributes = {Attribute::real("min", -high), Attribute::real("max", high)}};
}

host::Operator cast_to(DType dtype, const std::string& input, const std::string& output) {
  return {"Cast", {input}, {output}, {Attribute::integer("to", netdef_number(dtype))}};
}

std::vector<host::Operator> initializers_of(const Parameter& parameter) {
  require(parameter.dtype == DType::float32 || parameter.storage == Storage::dense, "'",
          parameter.name, "' cannot be both ", parameter.dtype, " and ", parameter.storage);
  host::Operator fill = parameter.fill;
  fill.outputs = {parameter.master()};
  // A value of 1 means 1.0 here, not an int64 parameter.
  if (fill.type == "ConstantFill" && fill.find("dtype") == nullptr) {
    fill.set(Attribute::integer("dtype", netdef_number(DType::float32)));
  }
  const Attribute* shape = fill.find("shape");
  require(shape == nullptr || std::ranges::equal(shape->ints, parameter.shape), "'", parameter.name,
          "' has the shape ", parameter.shape, ", which its initializer's 'shape' cannot change");
  // One that reads a model file's constant has the shape of that.
  if (fill.inputs.empty())
    fill.set(Attribute::integers("shape", {parameter.shape.begin(), parameter.shape.end()}));
  std::vector<host::Operator> operators{fill};
  if (parameter.storage != Storage::dense) {
    operators.push_back({"cast_storage",
                         {parameter.name},
                         {parameter.name},
                         {Attribute::text("stype", std::string(name_of(parameter.storage))),
                          Attribute::integer("keep_zero_rows", 1)}});
  }
  if (parameter.dtype != DType::float32) {
    operators.push_back(cast_to(parameter.dtype, parameter.master(), parameter.name));
  }
  for (host::Operator& op : operators) op.device = fill.device;
  return operators;
}

}  // namespace opdock::train
