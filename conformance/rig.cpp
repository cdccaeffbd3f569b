#include "conformance/rig.hpp"

#include <filesystem>

#include "conformance/attributes.hpp"
#include "host/passes/passes.hpp"

namespace opdock::conformance {
namespace {

namespace fs = std::filesystem;

host::HostOptions guarded(const SuiteOptions& suite, Guards& guards, ScriptedPool*& pool) {
  host::HostOptions options = suite.host;
  if (suite.checks.empty()) return options;
  options.interposer = guards.interposer();
  options.threads = std::max(options.threads, 2);  // even on one core, so that races can show
  options.pool_interposer = [&pool](std::unique_ptr<host::ThreadPool> real) {
    auto scripted = std::make_unique<ScriptedPool>(std::move(real));
    pool = scripted.get();
    return scripted;
  };
  return options;
}

void load_standard_plugins(host::Host& host) {
  host.load_bundled_plugins();
  host.load_plugins_from_environment();
}

}  // namespace

std::vector<std::string> files_under_test(const SuiteOptions& options) {
  std::vector<std::string> files = options.plugins;
  for (const std::string& file : options.plugins) {
    const fs::path twin = fs::path(file).replace_extension().concat("_emulated.so");
    std::error_code ignored;
    if (fs::exists(twin, ignored) && std::ranges::count(files, twin.string()) == 0)
      files.push_back(twin);
  }
  return files;
}

Rig::Rig(const SuiteOptions& options) : options_(options), host_(guarded(options, guards_, pool_)) {
  load_standard_plugins(host_);
  for (const std::string& file : files_under_test(options))
    under_test_.insert(&host_.load_plugin(file));
  std::set<std::string> kinds;
  for (const host::Plugin* plugin : under_test_) {
    reaches_into_others_ = reaches_into_others_ || !plugin->offerings().rewrites.empty();
    for (const host::KernelEntry& kernel : plugin->offerings().kernels) {
      kinds.insert(kernel.device);
      const host::OperatorEntry* definition = host_.registry().find(kernel.key);
      reaches_into_others_ =
          reaches_into_others_ || (definition != nullptr && !is_under_test(definition->plugin));
    }
  }
  if (!options.plan.device.empty()) host_.load_device_plugin(options.plan.device);
  for (const std::string& kind : kinds) {
    if (kind == "cpu" || host_.registry().find_device(kind) != nullptr) continue;
    // "emulated_cuda" is the device of the test tool cuda_emulated.so.
    constexpr std::string_view kPrefix = "emulated_";
    const fs::path tool = host::installed_path(
        concat("lib/opdock/test-tools/", kind.substr(std::min(kind.size(), kPrefix.size())),
               "_emulated.so"));
    kind.starts_with(kPrefix) && fs::exists(tool) ? void(host_.load_plugin(tool))
                                                  : host_.load_device_plugin(kind);
  }
  // One that cannot be used would pass every case that must be refused.
  if (!options.plan.device.empty()) host_.device(options.plan.device);
  host_.registry().require_engine(options.plan.engine);
  host::enabled_rewrites(host_.registry(), options.plan);
}

host::Host& Rig::plain_host() {
  if (!plain_host_) {
    host::HostOptions options = options_.host;
    options.threads = 1;
    options.memory_limit = int64_t{1} << 29;  // inputs that are made up may ask for any size
    load_standard_plugins(*(plain_host_ = std::make_unique<host::Host>(options)));
  }
  return *plain_host_;
}

bool Rig::owns(const Target& target) const {
  const host::DeviceEntry* kind =
      host_.registry().find_device(host::DeviceOption::named(target.device).kind);
  return kind != nullptr && is_under_test(kind->plugin);
}

std::vector<std::string> Rig::rewrites_for(const Target& target) const {
  const std::string kind = host::DeviceOption::named(target.device).kind;
  std::vector<std::string> names;
  for (const host::RewriteEntry* entry : host::enabled_rewrites(host_.registry(), options_.plan)) {
    const bool acts =
        (entry->device.empty() ? kind == "cpu" || owns(target) : entry->device == kind) &&
        target.engine.empty();
    if (acts && (!tests_plugins() || is_under_test(entry->plugin))) names.push_back(entry->name);
  }
  return names;
}

Target Rig::target_for(const std::string& name, const std::string& engine) {
  try {
    const host::Device* device = host_.device(name);
    return {host::name_of(device), engine, device != nullptr && device->is_emulated()};
  } catch (const Error& error) {
    return {.device = name, .engine = engine, .why_dormant = error.what()};
  }
}

Survey Rig::survey() {
  Survey survey;
  std::set<std::pair<std::string, std::string>> places;  // kinds of device, and engines
  for (const auto& plugin : host_.plugins()) {
    if (tests_plugins() && !is_under_test(plugin.get())) continue;
    const host::Offerings& offers = plugin->offerings();
    for (const host::OperatorEntry& entry : offers.operators)
      survey.operators.insert(entry.key.name);
    for (const host::DeviceEntry& device : offers.devices) places.emplace(device.name, "");
    for (const host::KernelEntry& kernel : offers.kernels) {
      survey.operators.insert(kernel.key.name);
      places.emplace(kernel.device, kernel.engine);
    }
    for (const host::RewriteEntry& rewrite : offers.rewrites) {
      survey.rewrites.insert(rewrite.name);
      if (rewrite.device.empty() && offers.devices.empty()) places.emplace("cpu", "");
    }
    for (const host::ReaderEntry& reader : offers.readers) survey.readers.insert(reader.name);
    if (offers.kernels.empty() && offers.devices.empty()) places.emplace("cpu", "");
  }
  for (const host::OperatorEntry* entry : host_.registry().operators()) {
    if (options_.checks.empty() || !survey.operators.contains(entry->key.name)) continue;
    for (const auto& [check, reason] : entry->exemptions)
      survey.exemptions.push_back({entry->key.name, check, reason});
    const auto is_tested = [&](const host::KernelEntry* kernel) {
      return is_under_test(kernel->plugin);
    };
    if (tests_plugins() && !is_under_test(entry->plugin) &&
        std::ranges::none_of(host_.registry().kernels_for(*entry), is_tested))
      continue;
    for (const host::AttributeSpec& spec : entry->attributes)
      survey.attributes.insert(attribute_label(*entry, spec));
  }

  const std::string& device = options_.plan.device;
  const std::string& engine = options_.plan.engine;
  for (const auto& [kind, its_engine] : places) {
    const bool is_chosen = (device.empty() || kind == host::DeviceOption::named(device).kind) &&
                           (engine.empty() || its_engine == engine);
    if (tests_plugins() && is_chosen)
      survey.targets.push_back(target_for(device.empty() ? kind : device, its_engine));
  }
  if (survey.targets.empty())
    survey.targets.push_back(target_for(device.empty() ? "cpu" : device, engine));
  return survey;
}

}  // namespace opdock::conformance
