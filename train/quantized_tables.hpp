// Embedding tables in 8 or 4 bits a number, for a model that is exported.
#pragma once

#include "host/core/workspace.hpp"
#include "host/host.hpp"

namespace opdock::train {

// The net with lookups in row-wise quantized tables, which are added to the workspace. A table that
// is also read in another way, or that would not shrink, stays. Throws if all do.
host::Net with_quantized_tables(host::Host& host, host::Net net, host::Workspace& workspace,
                                int bits);

}  // namespace opdock::train
