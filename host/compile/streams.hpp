// Which stream each node's work goes to, and which other streams it must wait for.
#pragma once

#include "host/compile/schedule.hpp"

namespace opdock::host {

struct StreamChoice {
  size_t stream = 0;          // among those of the node's device
  std::vector<size_t> waits;  // nodes on other streams whose work must be done first
  bool is_awaited = false;
};

// By node. The executor starts a node once its predecessors have queued their work; with these
// waits, the work is also done in the schedule's order.
std::vector<StreamChoice> choose_streams(const Graph& graph, const Schedule& schedule);

}  // namespace opdock::host
