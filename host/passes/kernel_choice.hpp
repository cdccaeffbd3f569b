// Choosing and creating a node's kernel.
#pragma once

#include <memory>
#include <vector>

#include "host/host.hpp"
#include "host/passes/graph.hpp"
#include "host/passes/options.hpp"

namespace opdock::host {

// A created kernel, or none for a node that needs none. The node must outlive it.
class KernelInstance {
 public:
  KernelInstance() = default;

  // Notes in the node if it falls back from the engine that the net names.
  static KernelInstance choose(Host& host, const Graph& graph, GraphNode& node,
                               const PlanOptions& options);

  const KernelEntry* entry() const { return entry_; }
  void* instance() const { return instance_.get(); }
  bool skips_unread_outputs() const {
    return entry_ == nullptr || (entry_->abi.flags & OPD_KERNEL_SKIPS_UNREAD_OUTPUTS) != 0;
  }

 private:
  class Setup;
  struct Destroy {
    const KernelEntry* entry;
    void operator()(void* instance) const;
  };

  const KernelEntry* entry_ = nullptr;
  std::vector<std::shared_ptr<const Buffer>> derived_;
  std::unique_ptr<void, Destroy> instance_;
};

}  // namespace opdock::host
