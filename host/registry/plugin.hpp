// One plugin in one host, from init to shutdown.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "host/registry/registry.hpp"

namespace opdock::host {

using LogSink = std::function<void(opd_log_level, std::string_view)>;

// An entry point, and what keeps its code mapped (nothing, for a plugin that is linked in).
struct PluginLibrary {
  opd_plugin_entry_fn entry = nullptr;
  std::shared_ptr<void> mapping;
  std::string path;
};

PluginLibrary open_plugin_library(const std::string& path);

class Plugin {
 public:
  // Runs init. Throws, with OPD_UNSUPPORTED if the plugin declines.
  Plugin(PluginLibrary library, LogSink log);
  Plugin(const Plugin&) = delete;
  Plugin& operator=(const Plugin&) = delete;
  ~Plugin();

  const std::string& name() const { return name_; }
  const std::string& version() const { return version_; }
  const PluginLibrary& library() const { return library_; }
  const Offerings& offerings() const { return offerings_; }

  // The plugin cannot be unloaded while the result lives. Thread-safe.
  std::shared_ptr<void> pin(const std::string& holder);
  std::vector<std::string> holders() const;

 private:
  PluginLibrary library_;
  LogSink log_;
  opd_host host_table_{};
  opd_plugin abi_{};
  void* state_ = nullptr;
  std::string name_;
  std::string version_;
  Offerings offerings_;
  mutable std::mutex holders_mutex_;
  std::multiset<std::string> holders_;
};

}  // namespace opdock::host
