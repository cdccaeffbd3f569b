#include "speed/contest.hpp"

#include <map>

#include "host/devices/device.hpp"

namespace opdock::speed {
namespace {

using Kernels = std::vector<const host::KernelEntry*>;

Contest kernel_contest(const host::Plugin& plugin, Kernels kernels, const host::Device* device,
                       host::PlanOptions options) {
  options.device = host::name_of(device);
  options.engine = kernels.front()->engine;
  for (const host::RewriteEntry& rewrite : plugin.offerings().rewrites) {
    if (rewrite.device.empty()) options.disabled_rewrites.push_back(rewrite.name);
  }
  Contest contest;
  contest.title = concat(
      plugin.name(), ": ", options.engine.empty() ? "kernels" : "the engine " + options.engine,
      " on ", options.device, device != nullptr && device->is_emulated() ? " (emulated)" : "");
  contest.kernels = kernels;
  contest.mine = options;
  options.engine.clear();
  options.disabled_kernels = std::move(kernels);
  contest.baselines.push_back(options);
  options.device = "cpu";
  if (device != nullptr) contest.baselines.push_back(std::move(options));
  return contest;
}

Contest rewrite_contest(const host::RewriteEntry& rewrite, host::PlanOptions options) {
  if (options.device.empty()) options.device = "cpu";
  Contest contest;
  contest.title =
      concat(rewrite.plugin->name(), ": the rewrite ", rewrite.name, " on ", options.device);
  contest.rewrite = &rewrite;
  contest.mine = options;
  options.disabled_rewrites.push_back(rewrite.name);
  contest.baselines.push_back(std::move(options));
  return contest;
}

}  // namespace

std::vector<Contest> contests_of(host::Host& host, const host::Plugin& plugin,
                                 const host::PlanOptions& options,
                                 std::vector<std::string>& omissions) {
  std::map<std::pair<std::string, std::string>, Kernels> by_device_and_engine;
  for (const host::KernelEntry& kernel : plugin.offerings().kernels) {
    const bool is_on_device =
        options.device.empty() || host::DeviceOption::named(options.device).kind == kernel.device;
    if (is_on_device && (options.engine.empty() || options.engine == kernel.engine))
      by_device_and_engine[{kernel.device, kernel.engine}].push_back(&kernel);
  }
  std::vector<Contest> contests;
  for (const auto& [place, kernels] : by_device_and_engine) {
    try {
      host.load_device_plugin(place.first);
      const host::Device* device =
          host.device(options.device.empty() ? place.first : options.device);
      contests.push_back(kernel_contest(plugin, kernels, device, options));
    } catch (const Error& error) {
      omissions.push_back(
          concat(plugin.name(), ": ", kernels.size(), " kernel(s), as ", error.what()));
    }
  }
  // One that claims subgraphs is timed with its device's kernels.
  for (const host::RewriteEntry& rewrite : plugin.offerings().rewrites) {
    if (options.rewrite && rewrite.device.empty() &&
        std::ranges::count(options.disabled_rewrites, rewrite.name) == 0)
      contests.push_back(rewrite_contest(rewrite, options));
  }
  return contests;
}

}  // namespace opdock::speed
