// Nets that look like a case's, and that a careless rewrite would take for it.
#pragma once

#include "conformance/trial.hpp"

namespace opdock::conformance {

// Calls `visit` with each, and with how it differs, until that returns false. Many are invalid.
// `lab` runs the net as it is written.
void for_each_near_miss(const Lab& lab, const Case& c,
                        host::FunctionRef<bool(const Case&, const std::string&)> visit);

}  // namespace opdock::conformance
