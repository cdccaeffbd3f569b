// A whole model file as a layer.
#pragma once

#include "host/files/json.hpp"
#include "train/model/layer.hpp"
#include "train/pretrained/token_inputs.hpp"
#include "train/pretrained/tuning.hpp"

namespace opdock::train {

struct ModelLayerSettings {
  std::string file;
  // The file's name for each of the layer's inputs. Without any, they are its first ones.
  std::vector<std::string> ports;
  std::string output;  // by default its first
  std::string logits;  // if the output is probabilities: what the loss reads in its place
  Pool pool = Pool::none;
  TuningSettings tuning;
  std::shared_ptr<const ModelFile> source;  // if the file is open already

  const std::string& output_of(const ModelFile& opened) const {
    return output.empty() ? opened.model().outputs().front().name : output;
  }
};

// All but the file and the ports.
inline const std::vector<std::string> kModelLayerKeys{"output", "pool", "train", "freeze", "lora"};
ModelLayerSettings read_model_layer(const host::JsonPath& json);

Layer model_layer(ModelLayerSettings settings);

}  // namespace opdock::train
