// What of a plugin is timed, and against what.
#pragma once

#include "host/run/plan.hpp"

namespace opdock::speed {

// A plugin's kernels for one device and engine, or one of its rewrites.
struct Contest {
  std::string title;
  std::vector<const host::KernelEntry*> kernels;
  const host::RewriteEntry* rewrite = nullptr;
  host::PlanOptions mine;
  std::vector<host::PlanOptions> baselines;  // the first that can run a case counts
};

// The plugin's own rewrites are off where its kernels are timed, so that each row has one cause. A
// device or an engine in `options` chooses among the kernels. Devices that cannot be used are
// left out, with a line in `omissions`.
std::vector<Contest> contests_of(host::Host& host, const host::Plugin& plugin,
                                 const host::PlanOptions& options,
                                 std::vector<std::string>& omissions);

}  // namespace opdock::speed
