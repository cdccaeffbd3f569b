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

  std::deque<PretrainedPart> pretrained;
  std::map<std::string, host::Blob*> constants;  // theirs, which all nets may read
  std::vector<std::string> baked;                // see NetBuilder::bake

  // With accumulation: the net that adds a part's gradients to the sums, and one that clears those.
  int64_t parts = 1;
  host::Net accumulation;
  host::Net accumulators;

  // Of the files, or 0 without any.
  uint64_t pretrained_checksum() const;
};

// The share of a batch that the part has whose gradients are being accumulated.
inline constexpr const char* kPartShareBlob = "optimizer/part_share";

struct ModelSpec {
  std::string name;
  std::vector<LayerSpec> layers;
  host::Operator loss;  // without inputs and outputs
};

// Tells the layers that are model files which of their blobs later layers read, as "layer/blob".
void note_read_blobs(std::vector<LayerSpec>& layers);

// `batch` holds one batch of the data, from which all shapes are inferred. Operators have their
// layers' devices.
Model build_model(const ModelSpec& spec, host::Host& host, const Schema& schema,
                  host::Workspace& batch);

}  // namespace opdock::train
