// The kernels of a graph's shape arithmetic, which run at binding.
#pragma once

#include <deque>

#include "host/compile/compile.hpp"
#include "host/run/step.hpp"

namespace opdock::host {

// They read and write the graph's inferred contents. The arguments must outlive it.
class ShapeSteps {
 public:
  ShapeSteps(RunState& state, CompiledGraph& compiled);

  // For a binding node whose outputs have been inferred.
  void run(size_t index, const NestedPlanner& plan_nested);

 private:
  struct Entry {
    std::vector<std::pair<GraphValue*, Value>> arguments;  // but for the constants
    std::optional<Step> step;
  };

  RunState& state_;
  CompiledGraph& compiled_;
  std::vector<std::unique_ptr<Entry>> entries_;  // by binding node; null without a kernel
};

}  // namespace opdock::host
