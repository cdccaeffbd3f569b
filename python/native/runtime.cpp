#include "python/native/runtime.hpp"

#include <filesystem>
#include <random>
#include <thread>

#include "host/engines.hpp"

namespace opdock::python {
namespace {

// Never destroyed: at exit, daemon threads may still be running in it.
std::shared_ptr<Runtime>& current_runtime() {
  static auto* runtime = new std::shared_ptr<Runtime>();
  return *runtime;
}

// Those that settings have replaced, for as long as something holds them.
std::vector<std::weak_ptr<Runtime>> earlier_runtimes;

nb::object describe_plugin(const host::Plugin& plugin) {
  Names operators;
  for (const host::OperatorEntry& entry : plugin.offerings().operators)
    operators.push_back(entry.full_name());
  Names rewrites;
  for (const host::RewriteEntry& entry : plugin.offerings().rewrites)
    rewrites.push_back(entry.name);
  return from_package("_records", "Plugin")(plugin.name(), plugin.version(), plugin.library().path,
                                            nb::tuple(nb::cast(operators)),
                                            nb::tuple(nb::cast(rewrites)));
}

uint64_t random_seed() {
  std::random_device device;
  return uint64_t{device()} << 32U | device();
}

void let_others_run() {
  {
    const WithoutGil released;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  check_signals();
}

class Counted {
 public:
  explicit Counted(int& count) : count_(++count) {}
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  ~Counted() { --count_; }

 private:
  int& count_;
};

Names device_names() {
  const std::shared_ptr<Runtime> runtime = Runtime::current();
  runtime->load_all_device_plugins();
  Names names{"cpu"};
  for (const host::DeviceEntry* entry : runtime->host().registry().devices()) {
    for (int i = 0; i < entry->abi.count; ++i) names.push_back(concat(entry->name, ":", i));
  }
  return names;
}

}  // namespace

std::shared_ptr<Runtime> Runtime::current() {
  if (!current_runtime()) {
    auto made = std::make_shared<Runtime>(Settings());
    // Finding the plugins runs Python code, so another thread may have been quicker.
    if (!current_runtime()) current_runtime() = made;
    made->warn();
  }
  return current_runtime();
}

void Runtime::configure(std::optional<int> threads, std::optional<int64_t> memory_limit,
                        std::optional<bool> allow_files) {
  require(memory_limit.value_or(0) >= 0, "the memory limit is negative");
  Settings settings = current_runtime() ? current_runtime()->settings_ : Settings();
  settings.threads = threads.value_or(settings.threads);
  settings.memory_limit = memory_limit.value_or(settings.memory_limit);
  settings.allow_files = allow_files.value_or(settings.allow_files);
  const auto made = std::make_shared<Runtime>(std::move(settings));
  earlier_runtimes.push_back(std::exchange(current_runtime(), made));
  std::erase_if(earlier_runtimes, [](const auto& earlier) { return earlier.expired(); });
  made->warn();
}

const host::Plugin& Runtime::load_everywhere(const std::string& path) {
  const std::shared_ptr<Runtime> runtime = current();
  const host::Plugin& plugin = runtime->load_plugin(path);
  for (const std::weak_ptr<Runtime>& earlier : std::vector(earlier_runtimes)) {
    if (const auto held = earlier.lock()) held->load_plugin(path);
  }
  return plugin;
}

Runtime::Runtime(Settings settings) : settings_(std::move(settings)), last_seed_(random_seed()) {
  for (const nb::handle folder : from_package("_installed", "plugin_folders")())
    installed_plugins_.push_back(path_of(folder));
  engine_plugins_ = host::engine_plugin_names();
  host_ = host_maker(settings_.threads)();
}

Runtime::~Runtime() { recover_from_fork(); }

std::function<std::unique_ptr<host::Host>()> Runtime::host_maker(int threads) {
  const auto log = [this](opd_log_level level, std::string_view message) {
    if (level != OPD_LOG_WARNING) return;
    const std::lock_guard lock(log_mutex_);
    warnings_.emplace_back(message);
    has_warnings_ = true;
  };
  // oneTBB's threads are shared with the whole process, and do not survive a fork.
  const host::HostOptions options{threads, settings_.memory_limit, host::PoolKind::plain, log,
                                  settings_.allow_files};
  return [options, folders = installed_plugins_, files = settings_.plugins] {
    auto made = std::make_unique<host::Host>(options);
    made->load_bundled_plugins();
    for (const std::string& folder : folders) made->load_folder(folder);
    made->load_plugins_from_environment();
    for (const auto& file : files) made->load_plugin(file.second);
    return made;
  };
}

void Runtime::recover_from_fork() {
  if (forks_ == fork_count()) return;
  host_->restart_threads();
  // CUDA does not survive a fork, and the child must not call it even to clean up.
  static_cast<void>(new auto(std::exchange(borders_, {})));
  forks_ = fork_count();
  runs_ = loaders_ = 0;
  last_seed_ = random_seed();
}

void Runtime::while_idle(host::FunctionRef<void()> load) {
  recover_from_fork();
  {
    const Counted loader(loaders_);
    while (runs_ > 0) let_others_run();
    load();
  }
  warn();
}

const host::Plugin& Runtime::load_plugin(const std::string& path) {
  const host::Plugin* plugin = nullptr;
  while_idle([&] {
    plugin = &host_->load_plugin(path);
    const std::pair file(plugin->name(), std::filesystem::absolute(path).string());
    if (std::ranges::count(settings_.plugins, file) == 0) settings_.plugins.push_back(file);
  });
  return *plugin;
}

void Runtime::load_plugins_for(const host::Net& net, const host::PlanOptions& options) {
  std::set<std::string> wishes;
  const auto wish_for = [&](const std::optional<host::DeviceOption>& device) {
    if (device && !device->is_cpu()) wishes.insert("device " + device->kind);
  };
  if (!options.engine.empty()) wishes.insert("engine " + options.engine);
  wish_for(options.device.empty() ? net.device : host::DeviceOption::named(options.device));
  for (const host::Operator& op : net.operators) {
    if (options.device.empty()) wish_for(op.device);
    for (const std::string& engine : engine_plugins_) {
      if (host::names_engine(op, engine)) wishes.insert("engine " + engine);
    }
  }
  // Loading waits for other threads' runs, so each wish is attended to once.
  if (!std::ranges::includes(granted_, wishes)) {
    while_idle([&] {
      options.device.empty() ? host_->load_device_plugins(net)
                             : host_->load_device_plugin(options.device);
      if (!options.engine.empty()) host::load_engine_plugin(*host_, options.engine);
      host::load_engine_plugins(*host_, net);
      granted_.merge(wishes);
    });
  }
  if (!options.device.empty()) host_->device(options.device);
}

void Runtime::load_all_device_plugins() {
  if (granted_.contains("all devices")) return;
  while_idle([&] { host_->load_all_device_plugins(); });
  granted_.insert("all devices");
}

host::Device& Runtime::gpu(int index) {
  // Where the emulator has been loaded, it stands in.
  std::string kind = "cuda";
  for (const host::DeviceEntry* entry : host_->registry().devices()) {
    if (entry->name.ends_with("cuda") && entry->abi.count > 0) kind = entry->name;
  }
  const host::PlanOptions options{.device = concat(kind, ":", index)};
  load_plugins_for({}, options);
  return *host_->device(options.device);
}

void Runtime::work(host::FunctionRef<void()> body, host::Session* cancellable, bool is_brief) {
  recover_from_fork();
  while (loaders_ > 0) let_others_run();
  try {
    const Counted run(runs_);
    std::optional<CancelOnInterrupt> cancel;
    if (cancellable != nullptr) cancel.emplace(*cancellable, is_brief);
    std::vector<GpuBorder*> borders;
    borders.reserve(borders_.size());
    for (auto& [device, border] : borders_) borders.push_back(&border);
    const WithoutGil released;
    for (GpuBorder* border : borders) border->settle();
    body();
  } catch (const Error&) {
    check_signals();
    warn();
    throw;
  }
  warn();
}

void Runtime::warn() {
  if (!has_warnings_) return;
  Names messages;
  {
    const std::lock_guard lock(log_mutex_);
    messages.swap(warnings_);
    has_warnings_ = false;
  }
  const nb::object warn = nb::module_::import_("warnings").attr("warn");
  for (const std::string& message : messages)
    warn(message, from_package("_errors", "OpdockWarning"));
}

void bind_runtime(nb::module_& module) {
  watch_process();
  module.def("configure", &Runtime::configure, nb::kw_only(), "threads"_a = nb::none(),
             "memory_limit"_a = nb::none(), "allow_files"_a = nb::none(),
             "Changes settings for operators, and for the workspaces and models made from now on.");
  module.def(
      "threads", [] { return Runtime::current()->host().pool().size(); },
      "How many threads a run may use.");
  module.def(
      "load_plugin",
      [](nb::handle path) {
        const std::shared_ptr<Runtime> owner = Runtime::current();
        return describe_plugin(Runtime::load_everywhere(path_of(path)));
      },
      "path"_a, "Loads a plugin's .so file, which is trusted code. Loading it again does nothing.");
  module.def(
      "plugins",
      [] {
        const std::shared_ptr<Runtime> runtime = Runtime::current();
        const auto& plugins = runtime->host().plugins();
        nb::list described;
        // By position, as another thread may load one meanwhile.
        for (size_t i = 0; i < plugins.size(); ++i) described.append(describe_plugin(*plugins[i]));
        return described;
      },
      "The plugins that are loaded.");
  module.def("devices", &device_names, "The devices that work here, such as 'cpu' and 'cuda:0'.");
}

}  // namespace opdock::python
