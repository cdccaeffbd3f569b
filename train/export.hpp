#pragma once

#include <string>

#include "train/model.hpp"

namespace opdock::train {

// Writes init_net.pb, with the parameters as they are in the workspace, and predict_net.pb.
void export_model(const Model& model, host::Workspace& workspace, const std::string& folder);

}  // namespace opdock::train
