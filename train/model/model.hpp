// From layers to a model's nets.
#pragma once

#include "train/model/layer.hpp"

namespace opdock::train {

struct Model {
  host::Net init;
  // Their outputs are the loss, and then the class or for numbers the scores. For classes, the
  // evaluation net has the scores too.
  host::Net forward;  // for training
  host::Net evaluate;
  host::Net predict;
  std::vector<Parameter> parameters;  // named as their blobs
  Schema schema;
  bool has_probabilities = false;  // the scores of classes are
};

struct ModelSpec {
  std::string name;
  std::vector<LayerSpec> layers;
  host::Operator loss;  // without inputs and outputs
};

// `batch` holds one batch of the data, from which all shapes are inferred. Operators have their
// layers' devices.
Model build_model(const ModelSpec& spec, host::Host& host, const Schema& schema,
                  host::Workspace& batch);

}  // namespace opdock::train
