// A host: plugins, their registry, memory and threads. Hosts in one process share nothing.
#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "host/core/allocator.hpp"
#include "host/devices/device_set.hpp"
#include "host/registry/plugin.hpp"
#include "host/threads/thread_pool.hpp"

namespace opdock::host {

enum class PoolKind { plain, tbb };

#ifdef OPDOCK_WITH_TBB
inline constexpr PoolKind kDefaultPool = PoolKind::tbb;
#else
inline constexpr PoolKind kDefaultPool = PoolKind::plain;
#endif

struct HostOptions {
  int threads = 0;           // 0: as many as affinity and CPU quota allow
  int64_t memory_limit = 0;  // for tensors, in bytes; 0: the machine's memory
  PoolKind pool = kDefaultPool;
  LogSink log;                       // called from any thread, one at a time; must not throw
  bool allow_files = false;          // for operators that read or write them
  Allocator::Interposer interposer;  // for tensor memory, on the CPU and on devices
  ThreadPool::Interposer pool_interposer;
};

// It must outlive its workspaces, values and sessions. Loading and unloading must not overlap with
// planning; everything else is thread-safe.
class Host {
 public:
  struct Declined {
    std::string path;
    std::string cause;
  };

  explicit Host(HostOptions options = {});
  ~Host();

  // All or nothing. Loading a plugin again, by any path, does nothing.
  const Plugin& load_plugin(const std::string& path);
  const Plugin& add_plugin(opd_plugin_entry_fn entry);
  // Loads every .so in a folder. Those that fail are listed in declined().
  void load_folder(const std::string& folder);
  // The folder lib/opdock/plugins of the tree that this library is installed in.
  void load_bundled_plugins();
  // Device plugins are costly, so they wait in lib/opdock/devices. The first loads the one for a
  // device such as "cuda:0", unless a loaded plugin has that kind; the second those that a net
  // names.
  void load_device_plugin(std::string_view device);
  void load_device_plugins(const Net& net);
  void load_all_device_plugins() { load_device_plugins_named(""); }
  // The folders and files in OPDOCK_PLUGIN_PATH.
  void load_plugins_from_environment();
  // Throws, naming the holders, if a plan, an object or a tensor uses the plugin.
  void unload_plugin(std::string_view name);

  const std::vector<std::unique_ptr<Plugin>>& plugins() const { return plugins_; }
  const std::vector<Declined>& declined() const { return declined_; }
  const Registry& registry() const { return registry_; }
  Allocator& allocator() { return allocator_; }
  Allocator& allocator(Device* device) {
    return device == nullptr ? allocator_ : device->allocator();
  }
  // Null for the CPU. Throws, with the cause, for a device that is not available.
  Device* device(std::string_view name);
  Device* device(const DeviceOption& option);
  bool allows_files() const { return allows_files_; }
  ThreadPool& pool() { return *pool_; }
  // For a child of fork, which has none of the threads, before it runs anything. Sessions must then
  // forget their plans.
  void restart_threads();

  void log(opd_log_level level, std::string_view message);
  // Logs a warning, unless one with this key has been logged.
  void warn_once(const std::string& key, std::string_view message);

 private:
  const Plugin& add(PluginLibrary library);
  void try_load(const std::string& path);
  void load_device_plugins_named(std::string_view kind);
  void index_plugins();

  LogSink log_;
  bool allows_files_;
  std::mutex log_mutex_;
  std::set<std::string> warned_;
  Allocator allocator_;
  std::vector<std::unique_ptr<Plugin>> plugins_;
  std::vector<Declined> declined_;
  Registry registry_;
  DeviceSet devices_;
  std::unique_ptr<ThreadPool> pool_;
};

// A path in the tree that this library is installed in, such as "share/opdock/cases".
std::string installed_path(const std::string& relative);

}  // namespace opdock::host
