// A kernel that has been created for a node.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "host/passes/nested.hpp"

namespace opdock::host {

class Subplan;
// Plans a net that a kernel wants to run.
using NestedPlanner = std::function<std::shared_ptr<Subplan>(std::unique_ptr<NestedNet>)>;

// The node's operator and view must outlive it.
class KernelInstance {
 public:
  // For a node that needs no kernel.
  KernelInstance() = default;
  KernelInstance(Host& host, const Graph& graph, const GraphNode& node, const KernelEntry& entry,
                 const NestedPlanner& plan_nested);

  const KernelEntry* entry() const { return entry_; }
  void* instance() const { return current_.instance.get(); }
  const std::vector<std::shared_ptr<Subplan>>& subplans() const { return current_.subplans; }
  bool skips_unread_outputs() const {
    return entry_ == nullptr || has(OPD_KERNEL_SKIPS_UNREAD_OUTPUTS);
  }

  // Whether it needs `bind` when its node's sizes have changed.
  bool depends_on_sizes() const;
  // Tells the kernel of the graph's sizes, or else takes an instance that was created for them.
  void bind(Host& host, const Graph& graph, const GraphNode& node,
            const NestedPlanner& plan_nested);

 private:
  class Setup;
  struct Destroy {
    const KernelEntry* entry;
    void operator()(void* instance) const;
  };
  struct Created {
    std::vector<std::byte> sizes;                   // that it was shown last
    std::vector<std::shared_ptr<const void>> held;  // derived memory
    std::vector<std::shared_ptr<Subplan>> subplans;
    std::unique_ptr<void, Destroy> instance;

    // Assignment would free an instance's memory before the instance.
    void swap(Created& other) noexcept;
  };

  bool has(uint32_t flag) const { return (entry_->abi.flags & flag) != 0; }

  const KernelEntry* entry_ = nullptr;
  Created current_;
  std::vector<Created> earlier_;  // for other sizes; the most recent last
  std::vector<std::byte> wanted_sizes_;
};

}  // namespace opdock::host
