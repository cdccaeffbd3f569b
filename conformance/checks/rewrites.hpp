// A case and its near misses, with and without each rewrite.
#pragma once

#include "conformance/findings.hpp"

namespace opdock::conformance {

// Returns what is wrong, or nothing. Those that changed a net are added to `fired`.
std::string check_rewrites(const Lab& lab, const Case& given, std::span<const std::string> rewrites,
                           Progress progress, std::set<std::string>& fired);

}  // namespace opdock::conformance
