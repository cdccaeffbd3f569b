#pragma once

#include "opdock/plugin.hpp"

namespace opdock::cpu {

// Picks the best vector target, or the one that OPDOCK_CPU_TARGET names, and reports the choice.
void choose_vector_target(Registry& registry);

}  // namespace opdock::cpu
