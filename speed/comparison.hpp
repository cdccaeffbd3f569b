// Times plugins' kernels and rewrites beside what would run without them, on their grown cases.
#pragma once

#include "host/core/function_ref.hpp"
#include "host/host.hpp"
#include "host/passes/options.hpp"
#include "speed/turns.hpp"

namespace opdock::speed {

struct Options {
  host::PlanOptions plan;
  std::vector<std::string> plugins;  // files
  // Files and folders; by default the plugins' own, and installed ones for what those do not reach.
  std::vector<std::string> cases;
  std::vector<std::string> filters;   // patterns for the names of cases and operators
  std::vector<int64_t> elements;      // of the largest input, for each size
  double seconds = 0;                 // for each size of each case
  bool has_constant_weights = false;  // all inputs but the first are constants
};

// One case at one size.
struct Measurement {
  std::string inputs;  // "float32[3, 4], constant float32[4]"
  int64_t elements = 0;
  std::string steps;
  std::string baseline_steps;  // empty without a baseline
  Timing timing;
};

struct Comparison {
  std::string contest;                    // "mine: the engine FAST on cpu"
  std::string name;                       // of the case
  std::vector<Measurement> measurements;  // by rising size; at least one
};

// Returns what was not timed, and why. Throws if a kernel fails on a case as that is recorded.
std::vector<std::string> compare(host::Host& host, const Options& options,
                                 host::FunctionRef<void(const Comparison&)> on_result);

}  // namespace opdock::speed
