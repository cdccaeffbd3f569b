// The passes that come before differentiation, where the types of a net's inputs are known.
#pragma once

#include "host/passes/differentiate.hpp"
#include "host/passes/passes.hpp"

namespace opdock::host {

// The net with its operators expanded, and with the rewrites that ask to run before gradients
// applied. The workspace gives the types, and its small frozen blobs count as constants. Of the
// net's blobs, its outputs and those of the request keep their names. It is the net itself where
// the result would hold only for the workspace's sizes.
Net recognise(const Net& net, Host& host, Workspace& workspace, const GradientRequest& request,
              Evaluator evaluate, std::vector<std::string> disabled_rewrites = {});

}  // namespace opdock::host
