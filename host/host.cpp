#include "host/host.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <sstream>
#include <tuple>

#include "host/core/limits.hpp"
#include "host/core/machine.hpp"
#include "host/core/system_memory.hpp"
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

std::vector<fs::path> plugins_in(const std::string& folder, std::error_code& error) {
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (entry.path().extension() == ".so") files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace

Host::Host(HostOptions options)
    : log_(std::move(options.log)),
      allows_files_(options.allow_files),
      allocator_(options.memory_limit > 0 ? options.memory_limit : usable_memory(),
                 options.interposer ? options.interposer(make_system_memory(), nullptr)
                                    : make_system_memory()),
      devices_(options.interposer),
      pool_(options.pool_interposer ? options.pool_interposer(make_pool(options))
                                    : make_pool(options)) {}

Host::~Host() = default;

void Host::restart_threads() {
  std::unique_ptr<ThreadPool> fresh = make_plain_pool(pool_->size());
  std::ignore = pool_.release();  // its destructor would wait for threads that are not there
  pool_ = std::move(fresh);
}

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
  const std::vector<fs::path> files = plugins_in(folder, error);
  if (error) fail("cannot read the plugin folder ", folder, ": ", error.message());
  for (const fs::path& file : files) try_load(file);
}

void Host::load_bundled_plugins() { load_folder(installed_path("lib/opdock/plugins")); }

// A plugin that lacks its vendor's libraries is no news until somebody asks for its device.
void Host::load_device_plugins_named(std::string_view kind) {
  std::error_code ignored;
  for (const fs::path& file : plugins_in(installed_path("lib/opdock/devices"), ignored)) {
    const std::string stem = file.stem();
    if ((!kind.empty() && stem != kind) || registry_.find_device(stem) != nullptr ||
        std::ranges::count(declined_, file.string(), &Declined::path) > 0) {
      continue;
    }
    try {
      load_plugin(file);
    } catch (const Error& error) {
      declined_.push_back({file, error.what()});
    }
  }
}

void Host::load_device_plugin(std::string_view device) {
  const std::string kind = DeviceOption::named(device).kind;
  if (kind != "cpu") load_device_plugins_named(kind);
}

void Host::load_device_plugins(const Net& net) {
  std::set<std::string> kinds;  // the empty one for a number, which only its plugin knows
  const auto note = [&](const std::optional<DeviceOption>& option) {
    if (option && !option->is_cpu()) kinds.insert(option->kind);
  };
  note(net.device);
  for (const Operator& op : net.operators) note(op.device);
  for (const std::string& kind : kinds) load_device_plugins_named(kind);
}

Device* Host::device(std::string_view name) { return device(DeviceOption::named(name)); }

Device* Host::device(const DeviceOption& option) {
  if (option.is_cpu()) return nullptr;
  std::vector<std::string> kinds{"cpu"};
  for (const DeviceEntry* entry : registry_.devices()) {
    if (option.kind.empty() ? entry->abi.netdef_number == option.type
                            : entry->name == option.kind) {
      return &devices_.open(*entry, option.index);
    }
    kinds.push_back(entry->name);
  }
  require(!option.kind.empty(), "the device of type ", option.type,
          " is not available: no loaded plugin offers it");
  const auto declined = std::ranges::find(declined_, option.kind, [](const Declined& entry) {
    return fs::path(entry.path).stem().string();
  });
  fail("the device '", option.kind, ":", option.index, "' is not available: ",
       declined != declined_.end() ? declined->cause
                                   : "no plugin offers it" + suggestion(option.kind, kinds));
}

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
  std::vector<std::string> holders = (*found)->holders();
  std::ranges::move(devices_.holders(**found), std::back_inserter(holders));
  require(holders.empty(), "the plugin '", name, "' is in use by ", joined(holders));
  devices_.close(**found);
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
