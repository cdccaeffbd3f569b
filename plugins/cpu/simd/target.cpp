#include "simd/target.hpp"

#include <hwy/targets.h>

#include <cstdlib>

namespace opdock::cpu {

void choose_vector_target(Registry& registry) {
  // Best first. Read once, as the choice below narrows what Highway reports.
  static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  const char* wanted = std::getenv("OPDOCK_CPU_TARGET");
  const bool is_forced = wanted != nullptr && *wanted != '\0';
  int64_t chosen = is_forced ? 0 : targets.front();
  std::string names;
  for (const int64_t target : targets) {
    names += concat(names.empty() ? "" : " ", hwy::TargetName(target));
    if (is_forced && std::string_view(wanted) == hwy::TargetName(target)) chosen = target;
  }
  if (chosen == 0) fail("OPDOCK_CPU_TARGET is '", wanted, "', but this machine's targets are ", names);
  if (is_forced) hwy::DisableTargets(~chosen);
  registry.property("vector_target", hwy::TargetName(chosen));
  registry.property("vector_targets", names);
}

}  // namespace opdock::cpu
