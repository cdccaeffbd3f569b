// From a graph to all that a plan decides once: kernels, transfers, sharing and the schedule.
#pragma once

#include "host/compile/kernel_instance.hpp"
#include "host/compile/schedule.hpp"

namespace opdock::host {

// Fails, warns once or does nothing.
void report_fallback(Host& host, FallbackPolicy policy, const std::string& place,
                     const std::string& fallback);

// The host must outlive it.
struct CompiledGraph {
  CompiledGraph(Graph analysed, Host& host, const NestedPlanner& plan_nested);

  // Whether the sharing holds for the sizes that the graph has now.
  bool sharing_holds() const;
  // Decides the sharing and the schedule anew, so that they hold for these sizes too.
  void share_again();

  std::map<Plugin*, std::shared_ptr<void>> pins;
  Graph graph;
  NetType net_type;
  std::vector<KernelInstance> kernels;          // by node
  std::vector<KernelInstance> binding_kernels;  // by binding node
  SharingRules rules;
  Sharing sharing;
  Schedule schedule{0};

 private:
  void choose_kernels(Host& host, const NestedPlanner& plan_nested);
  void pin(Plugin* plugin);
  bool are_equal(const ValuePair& pair) const;
};

}  // namespace opdock::host
