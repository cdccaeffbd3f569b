#include "host/host.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "host/core/limits.hpp"
#include "host/core/machine.hpp"
#include "host/core/text.hpp"

namespace opdock::host {
namespace {

namespace fs = std::filesystem;

std::unique_ptr<ThreadPool> make_pool(const HostOptions& options) {
  require(options.threads >= 0 && options.threads <= kMaxThreads, "the thread count ",
          options.threads, " is not from 0 to ", kMaxThreads);
  const int size = options.threads > 0 ? options.threads : std::min(usable_cores(), kMaxThreads);
  return options.pool == PoolKind::tbb && size > 1 ? make_tbb_pool(size) : make_plain_pool(size);
}

}  // namespace

Host::Host(HostOptions options)
    : log_(std::move(options.log)),
      allocator_(options.memory_limit > 0 ? options.memory_limit : usable_memory()),
      pool_(make_pool(options)) {}

Host::~Host() = default;

const Plugin& Host::load_plugin(const std::string& path) {
  PluginLibrary library = open_plugin_library(path);
  return located([&] { return path; }, [&]() -> const Plugin& { return add(std::move(library)); });
}

const Plugin& Host::add_plugin(opd_plugin_entry_fn entry) { return add({entry}); }

const Plugin& Host::add(PluginLibrary library) {
  for (const auto& plugin : plugins_) {
    if (plugin->library().entry == library.entry) return *plugin;
  }
  auto added = std::make_unique<Plugin>(
      std::move(library),
      [this](opd_log_level level, std::string_view message) { log(level, message); });
  for (const auto& plugin : plugins_) {
    require(plugin->name() != added->name(), "a plugin named '", plugin->name(),
            "' is loaded already", plugin->library().path.empty() ? "" : ", from ",
            plugin->library().path);
  }
  plugins_.push_back(std::move(added));
  try {
    index_plugins();
  } catch (...) {
    plugins_.pop_back();
    throw;
  }
  return *plugins_.back();
}

void Host::index_plugins() {
  Registry registry;
  for (const auto& plugin : plugins_) registry.add(plugin->offerings());
  registry_ = std::move(registry);
}

void Host::try_load(const std::string& path) {
  try {
    load_plugin(path);
  } catch (const Error& error) {
    declined_.push_back({path, error.what()});
    if (error.status() != OPD_UNSUPPORTED) log(OPD_LOG_WARNING, error.what());
  }
}

void Host::load_folder(const std::string& folder) {
  std::error_code error;
  std::vector<std::string> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (entry.path().extension() == ".so") files.push_back(entry.path());
  }
  if (error) fail("cannot read the plugin folder ", folder, ": ", error.message());
  std::ranges::sort(files);
  for (const std::string& file : files) try_load(file);
}

void Host::load_bundled_plugins() { load_folder(installed_path("lib/opdock/plugins")); }

void Host::load_plugins_from_environment() {
  const char* variable = std::getenv("OPDOCK_PLUGIN_PATH");
  std::istringstream list(variable == nullptr ? "" : variable);
  for (std::string path; std::getline(list, path, ':');) {
    if (path.empty()) continue;  // never the current folder
    std::error_code ignored;
    fs::is_directory(path, ignored) ? load_folder(path) : try_load(path);
  }
}

void Host::unload_plugin(std::string_view name) {
  const auto found =
      std::ranges::find_if(plugins_, [&](const auto& plugin) { return plugin->name() == name; });
  require(found != plugins_.end(), "no plugin named '", name, "' is loaded");
  const std::vector<std::string> holders = (*found)->holders();
  require(holders.empty(), "the plugin '", name, "' is in use by ", joined(holders));
  const std::unique_ptr<Plugin> leaving = std::move(*found);
  plugins_.erase(found);
  index_plugins();
}

void Host::log(opd_log_level level, std::string_view message) {
  const std::lock_guard lock(log_mutex_);
  if (log_) log_(level, message);
}

void Host::warn_once(const std::string& key, std::string_view message) {
  const std::lock_guard lock(log_mutex_);
  if (warned_.insert(key).second && log_) log_(OPD_LOG_WARNING, message);
}

std::string installed_path(const std::string& relative) {
  static const char anchor = 0;
  Dl_info library{};
  require(dladdr(&anchor, &library) != 0, "cannot tell where the opdock library is installed");
  return fs::weakly_canonical(library.dli_fname).parent_path().parent_path() / relative;
}

}  // namespace opdock::host
