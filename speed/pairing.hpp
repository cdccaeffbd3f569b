// A case that is planned with the part of a plugin that is timed, and without it.
#pragma once

#include "speed/contest.hpp"
#include "speed/entrant.hpp"

namespace opdock::speed {

// The host and the case must outlive it.
struct Pairing {
  // Throws if the plugin's side cannot be planned.
  Pairing(host::Host& host, const Contest& contest, const conformance::Case& c);

  // Whether the contest's kernels run, or its rewrite changes the plan.
  bool is_reached = false;
  std::set<const host::KernelEntry*> reached_kernels;
  Entrant mine;
  std::optional<Entrant> baseline;  // none if nothing else can run the case
};

// "Sigmoid [cpu], Mul [mine:FAST]"
std::string describe_steps(const host::Plan& plan);

}  // namespace opdock::speed
