// A model's parameters, and the init net that creates them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "host/core/value.hpp"
#include "host/net/net.hpp"

namespace opdock::train {

struct OptimizerSpec;

struct Parameter {
  std::string name;
  Shape shape;
  host::Operator fill;  // without output and shape
  bool is_trained = true;
  Storage storage = Storage::dense;
  // A float16 parameter is a rounded copy of a float32 master, which the optimizer updates.
  DType dtype = DType::float32;
  float rate_multiplier = 1;
  float decay_multiplier = 1;
  std::shared_ptr<const OptimizerSpec> optimizer;  // null for the job's

  // The blob that the optimizer updates.
  std::string master() const { return dtype == DType::float32 ? name : name + "/master"; }
  host::ValueType type() const { return host::ValueType::tensor(dtype, shape, storage); }
};

// What a job changes about a parameter, or about all of a layer's.
struct ParameterSettings {
  std::optional<host::Operator> fill;
  std::optional<bool> is_trained;
  std::optional<DType> dtype;
  std::optional<float> rate_multiplier;
  std::optional<float> decay_multiplier;
  std::shared_ptr<const OptimizerSpec> optimizer;
  std::string share;  // the earlier parameter, or layer, to use in its place

  void apply_to(Parameter& parameter) const;
};

host::Operator constant_fill(float value);
host::Operator uniform_fill(double bound);
host::Operator cast_to(DType dtype, const std::string& input, const std::string& output);

// The operators that create it, on the device that its fill names.
std::vector<host::Operator> initializers_of(const Parameter& parameter);

}  // namespace opdock::train
