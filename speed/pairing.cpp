#include "speed/pairing.hpp"

#include <algorithm>

#include "host/core/text.hpp"
#include "host/devices/device.hpp"
#include "host/registry/reference.hpp"

namespace opdock::speed {
namespace {

// Its time would be that of the copies.
bool leaves_its_device(const host::Plan& plan) {
  return std::ranges::any_of(plan.steps(), [](const host::Step& step) {
    const host::GraphNode& node = step.node();
    return step.kernel() != nullptr && node.device != node.asked_device && !node.fallback.empty();
  });
}

bool have_same_steps(const host::Plan& first, const host::Plan& second) {
  return std::ranges::equal(
      first.steps(), second.steps(), [](const host::Step& a, const host::Step& b) {
        return a.kernel() == b.kernel() && a.node().op->attributes == b.node().op->attributes;
      });
}

}  // namespace

Pairing::Pairing(host::Host& host, const Contest& contest, const conformance::Case& c)
    : mine(host, c, contest.mine) {
  for (const host::KernelEntry* kernel : mine.plan().kernels()) {
    if (std::ranges::count(contest.kernels, kernel) > 0) reached_kernels.insert(kernel);
  }
  if (contest.rewrite == nullptr && reached_kernels.empty()) return;
  for (const host::PlanOptions& options : contest.baselines) {
    try {
      const host::Plan& plan = baseline.emplace(host, c, options).plan();
      if (contest.rewrite != nullptr || !leaves_its_device(plan)) break;
    } catch (const Error& error) {
      if (error.status() == OPD_OUT_OF_MEMORY) throw;
    }
    baseline.reset();
  }
  is_reached =
      contest.rewrite == nullptr || (baseline && !have_same_steps(mine.plan(), baseline->plan()));
}

std::string describe_steps(const host::Plan& plan) {
  std::vector<std::string> steps;
  for (const host::Step& step : plan.steps()) {
    if (step.kernel() == nullptr) continue;
    const host::Device* device = step.node().device;
    steps.push_back(concat(step.node().definition->full_name(), " [",
                           host::kernel_name(step.kernel()),
                           device == nullptr ? "" : concat(" on ", host::name_of(device)), "]"));
  }
  return steps.empty() ? "no kernel" : host::joined(steps);
}

}  // namespace opdock::speed
