// From a job's layers to nets.
#pragma once

#include <string>
#include <vector>

#include "host/core/workspace.hpp"
#include "train/parameters.hpp"

namespace opdock::train {

// The prediction net's outputs, and the training net's.
inline constexpr const char* kScoresBlob = "scores";
inline constexpr const char* kClassBlob = "class";
inline constexpr const char* kLossBlob = "loss";

struct Model {
  host::Net init;
  host::Net forward;  // for training, up to the loss
  host::Net predict;
  std::vector<Parameter> parameters;  // named as their blobs
};

// `batch` holds one batch of the data, from which all shapes are inferred.
Model build_model(const Job& job, const host::Registry& registry, host::Workspace& batch,
                  DataSizes sizes);

}  // namespace opdock::train
