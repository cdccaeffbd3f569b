// Inputs for looking at a model and timing it, from the types that its file declares.
#pragma once

#include "host/model/model.hpp"

namespace opdock::cli {

// Fills the inputs that the workspace lacks. `dims` has SYMBOL=SIZE. Other symbols have the size
// that a fed input gives them, or else 1. Returns a note on those, for a failure to plan.
std::string make_up_inputs(host::Host& host, const host::Model& model,
                           const std::vector<std::string>& dims, host::Workspace& workspace);

}  // namespace opdock::cli
