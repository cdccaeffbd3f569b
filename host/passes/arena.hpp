#pragma once

#include "host/passes/schedule.hpp"
#include "host/passes/sharing.hpp"

namespace opdock::host {

// Gives an offset to each region of known size that does not go to the workspace, and returns the
// arena's size. With `reuse`, regions overlap where the schedule keeps their users apart.
int64_t lay_out_arena(const Graph& graph, const Schedule& schedule, bool reuse, Sharing& sharing);

}  // namespace opdock::host
