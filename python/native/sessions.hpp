// What nets need of workspaces.
#pragma once

#include "host/passes/differentiate.hpp"
#include "python/native/runtime.hpp"

namespace opdock::python {

// host::recognise, with the types of an opdock.Workspace.
host::Net recognised(const host::Net& net, nb::handle workspace,
                     const host::GradientRequest& request);

}  // namespace opdock::python
