// What a plan is built for, beside its net and its workspace.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "opdock/abi/kernel.h"

namespace opdock::host {

class Workspace;
struct KernelEntry;

enum class NetType { simple, dag };

// What happens when an operator needs another engine, storage type or device than the net names.
enum class FallbackPolicy { allow, warn, fail };

// How values share the arena. `optimal` searches for the smallest one, and takes longer to plan.
// With `none`, every value has a buffer of its own.
enum class ArenaPolicy { greedy, optimal, none };

struct PlanOptions {
  // Readable after a run, until the next one.
  std::vector<std::string> fetches;
  // Puts every blob that the net writes into the workspace, as an init net needs.
  bool store_all = false;
  // Inputs whose sizes change too often to plan for each, should a plugin tie a plan to its sizes.
  // A session then hides their sizes. Otherwise one plan serves all sizes anyway.
  std::vector<std::string> variable_inputs;
  // The sizes of those inputs stay unknown until a kernel runs, like those that kernels choose.
  bool hides_sizes = false;
  std::optional<NetType> net_type;  // overrides the net's
  std::string device;               // overrides the net's and its operators'
  std::string engine;               // preferred wherever it has a kernel
  // It is a fallback if no step runs on `engine`. That suits a net that the user has named, but not
  // one of several that share their options.
  bool expects_engine = false;
  FallbackPolicy fallback = FallbackPolicy::warn;
  opd_precision precision = OPD_PRECISION_EXACT;
  uint64_t seed = 0;
  bool reuse_memory = true;
  bool rewrite = true;
  std::vector<std::string> disabled_rewrites;        // by name; an unknown one is an error
  std::vector<const KernelEntry*> disabled_kernels;  // as if they were not registered
  bool fetch_to_cpu = true;  // or else a fetch stays on the device that computes it
  bool separate_fetches =
      false;  // fetches stay out of the arena, so memory can be offered for them
  ArenaPolicy arena = ArenaPolicy::greedy;
  bool replay = true;  // a static net's work as a device graph, where the device has them
  // Throws for a feed that the model does not take. It is asked whenever types or sizes change, and
  // may add feeds of its own.
  std::function<void(Workspace&)> check_feeds;
  int nesting = 0;  // the nets around this one
};

}  // namespace opdock::host
