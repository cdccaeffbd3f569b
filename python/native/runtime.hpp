// The host that Python's calls use. The GIL guards all that is here, unless a comment says so.
#pragma once

#include "host/host.hpp"
#include "python/native/gpu_border.hpp"
#include "python/native/interpreter.hpp"

namespace opdock::python {

// Whatever holds memory or plans of its host shares its ownership.
class Runtime {
 public:
  struct Settings {
    int threads = 0;
    int64_t memory_limit = 0;
    bool allow_files = false;
    // The names and paths of those that the program has loaded.
    std::vector<std::pair<std::string, std::string>> plugins;
  };

  // Made at first use.
  static std::shared_ptr<Runtime> current();
  static void configure(std::optional<int> threads, std::optional<int64_t> memory_limit,
                        std::optional<bool> allow_files);
  // Into the current one, and into earlier ones that are still in use.
  static const host::Plugin& load_everywhere(const std::string& path);

  explicit Runtime(Settings settings);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  ~Runtime();

  host::Host& host() { return *host_; }
  const Settings& settings() const { return settings_; }
  // Makes hosts like this one on any thread, without the GIL. This runtime must outlive them.
  std::function<std::unique_ptr<host::Host>()> host_maker(int threads);

  const host::Plugin& load_plugin(const std::string& path);
  // Those that wait in the installed tree until their device or engine is named. Throws if the
  // options name a device that is not available.
  void load_plugins_for(const host::Net& net, const host::PlanOptions& options);
  void load_all_device_plugins();
  // The device behind DLPack's CUDA memory of that number.
  host::Device& gpu(int index);
  GpuBorder& border_of(host::Device& gpu) { return borders_.try_emplace(&gpu, gpu).first->second; }

  // Runs `body` without the GIL, while no plugin is being loaded. Then it passes on the warnings.
  void work(host::FunctionRef<void()> body, host::Session* cancellable = nullptr,
            bool is_brief = false);
  // Turns what the hosts have logged into Python's warnings.
  void warn();

  // Differs from call to call, and from process to process.
  uint64_t fresh_seed() { return recover_from_fork(), ++last_seed_; }

 private:
  void recover_from_fork();
  // Waits until no run is in progress, and holds new ones back.
  void while_idle(host::FunctionRef<void()> load);

  Settings settings_;
  Names installed_plugins_;
  Names engine_plugins_;
  std::set<std::string> granted_;  // what plugins have been looked for
  std::mutex log_mutex_;           // for the next two, which any thread writes
  Names warnings_;
  std::atomic<bool> has_warnings_ = false;
  std::unique_ptr<host::Host> host_;
  std::map<const host::Device*, GpuBorder> borders_;
  int runs_ = 0;
  int loaders_ = 0;
  uint64_t forks_ = fork_count();
  uint64_t last_seed_;
};

}  // namespace opdock::python
