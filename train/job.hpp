// A job file; docs/training.md describes its keys.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "host/net/net.hpp"
#include "host/registry/registry.hpp"
#include "train/data/formats.hpp"

namespace opdock::train {

// A dimension that is told from the layer's input or from the data.
enum class InferredDim { channels, features, classes };

struct ParameterSpec {
  std::string name;
  std::vector<std::variant<int64_t, InferredDim>> shape;
  host::Operator fill;  // without output and shape
  bool is_trained = true;
};

struct LayerSpec {
  std::string name;
  host::Operator op;                   // without inputs and outputs
  std::vector<std::string> inputs;     // earlier layers; by default the one before
  std::optional<int64_t> size;         // by default the number of classes
  std::optional<host::Operator> fill;  // for the weights
  std::vector<ParameterSpec> parameters;
  bool is_embedding = false;
  Storage storage = Storage::dense;  // of its table
};

struct OptimizerSpec {
  std::string type;
  std::vector<host::Attribute> attributes;  // of its operator
  float weight_decay = 0;
};

struct Schedule {
  int64_t epochs = 1;
  int64_t batch_size = 1;
  float rate = 0;
  std::optional<float> decay_per_epoch;
  std::vector<host::Attribute> attributes;  // of LearningRate
};

struct Job {
  std::string name;  // the file's, without its extension
  uint64_t seed = 0;
  DataLoader load_data;
  std::vector<LayerSpec> layers;
  host::Operator loss;
  OptimizerSpec optimizer;
  Schedule schedule;
};

// Checks every key, and every operator's attributes against its definition.
Job read_job(const std::string& path, const host::Registry& registry);

}  // namespace opdock::train
