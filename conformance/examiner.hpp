// One case on one target: its recorded results, and then the other checks.
#pragma once

#include "conformance/effort.hpp"
#include "conformance/findings.hpp"
#include "conformance/rig.hpp"

namespace opdock::conformance {

// The names of the checks that can be chosen, and that a definition can be exempt from.
std::vector<std::string> optional_checks();

Result examine(Rig& rig, const SuiteOptions& options, const Target& target, const Case& c,
               const Effort& effort, Progress progress);

}  // namespace opdock::conformance
