// The parameters that a layer's operator takes after its inputs.
#pragma once

#include "opdock/shape.hpp"
#include "train/job.hpp"

namespace opdock::train {

struct Parameter {
  std::string name;
  Shape shape;
  host::Operator fill;  // without output and shape
  bool is_trained = true;
  Storage storage = Storage::dense;
};

// Whether a layer of this type takes the keys "size" and "init".
bool has_sized_weights(std::string_view type);

// Those that the layer lists, or else the usual ones for its type. Names are the layer's own.
std::vector<Parameter> parameters_of(const LayerSpec& layer, const host::ValueType& input,
                                     DataSizes sizes);

}  // namespace opdock::train
