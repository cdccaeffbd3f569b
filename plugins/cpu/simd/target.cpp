#include "simd/target.hpp"

#include <hwy/targets.h>

#include <cstdlib>

namespace opdock::cpu {
namespace {

// Which of its two fallbacks Highway builds depends on the compiler.
const char* name_of(int64_t target) {
  return target == HWY_SCALAR || target == HWY_EMU128 ? "PORTABLE" : hwy::TargetName(target);
}

}  // namespace

void choose_vector_target(Registry& registry) {
  // Best first. Read once, as the choice below narrows what Highway reports.
  static const std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  const char* wanted = std::getenv("OPDOCK_CPU_TARGET");
  const bool is_forced = wanted != nullptr && *wanted != '\0';
  int64_t chosen = is_forced ? 0 : targets.front();
  std::string names;
  for (const int64_t target : targets) {
    names += concat(names.empty() ? "" : " ", name_of(target));
    if (is_forced && std::string_view(wanted) == name_of(target)) chosen = target;
  }
  if (chosen == 0) {
    fail("OPDOCK_CPU_TARGET is '", wanted, "', but this machine's targets are ", names);
  }
  if (is_forced) hwy::DisableTargets(~chosen);
  registry.property("vector_target", name_of(chosen));
  registry.property("vector_targets", names);
}

}  // namespace opdock::cpu
