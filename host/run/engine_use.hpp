// Noticing that the engine which a plan prefers has no part in it.
#pragma once

#include "host/run/plan.hpp"

namespace opdock::host {

// Reports that as a fallback, if the plan's options expect the engine.
void check_engine_use(Host& host, const Plan& plan);

}  // namespace opdock::host
