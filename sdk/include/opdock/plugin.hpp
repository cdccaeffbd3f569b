// The header that a C++ plugin includes: the registry, and the OPDOCK_PLUGIN entry point.
#pragma once

#include <deque>
#include <memory>

#include "opdock/abi/plugin.h"
#include "opdock/definition.hpp"
#include "opdock/device.hpp"
#include "opdock/rewrite.hpp"

namespace opdock {

class ReadContext;
class WriteContext;

// Collects what a plugin offers to one host, and lives until the plugin shuts down there.
class Registry {
 public:
  explicit Registry(const opd_registrar* registrar) : registrar_(registrar) {}

  [[gnu::noinline]] Definition& define(std::string_view name, const char* doc) {
    return definitions_.emplace_back(name, doc);
  }

  // Gives OPD_KERNEL_ANY_SIZE and OPD_REWRITE_ANY_SIZE to all that is registered from here on.
  void serve_any_size() { serves_any_size_ = true; }

  // A kernel with state: constructed from a KernelSetup, then `run(const RunContext&)`. If it has
  // `bind(const KernelSetup&)`, it serves any size, and is told there when the sizes change.
  // `dtypes` has a set for each input; the last one serves the remaining inputs too.
  template <class Kernel>
  KernelEntry& kernel(const char* type, const std::vector<DTypes>& dtypes) {
    auto kernel = sized<opd_kernel>();
    kernel.create = [](void*, const opd_kernel_setup* setup, void** instance) {
      return guarded(setup, [&] { *instance = new Kernel(KernelSetup(setup)); });
    };
    kernel.run = [](void*, void* instance, const opd_run_context* context) {
      return guarded(context, [&] { static_cast<Kernel*>(instance)->run(RunContext(context)); });
    };
    kernel.destroy = [](void*, void* instance) { delete static_cast<Kernel*>(instance); };
    if constexpr (requires(Kernel made, const KernelSetup& setup) { made.bind(setup); }) {
      kernel.bind = [](void*, void* instance, const opd_kernel_setup* setup) {
        return guarded(setup, [&] { static_cast<Kernel*>(instance)->bind(KernelSetup(setup)); });
      };
    }
    return add(kernel, type, dtypes);
  }

  // A kernel that needs no attributes.
  template <void (*Run)(const RunContext&)>
  KernelEntry& kernel(const char* type, const std::vector<DTypes>& dtypes) {
    auto kernel = sized<opd_kernel>();
    kernel.run = [](void*, void*, const opd_run_context* context) {
      return guarded(context, [&] { Run(RunContext(context)); });
    };
    return add(kernel, type, dtypes);
  }

  // Objects made with `new T`, which checkpoints leave out.
  template <class T>
  void transient_type(const char* name) {
    auto type = sized<opd_type>();
    type.name = name;
    type.destroy = [](void*, void* object) { delete static_cast<T*>(object); };
    add(type);
  }

  // Operators of the `unfolded` types are not folded until it has run.
  template <void (*Apply)(const RewriteContext&)>
  void rewrite(const char* name, const char* doc, int priority = 0, const char* device = nullptr,
               const Names& unfolded = {}) {
    opd_rewrite rewrite = describe_rewrite<Apply>(name, doc, priority);
    rewrite.unfolded = unfolded.data();
    rewrite.unfolded_count = std::ssize(unfolded);
    rewrite.device = device;
    check(registrar_->add_rewrite(registrar_->host, &rewrite));
  }

  // A rewrite to standard operators, which also runs before a net is differentiated.
  template <void (*Apply)(const RewriteContext&)>
  void recognition(const char* name, const char* doc, int priority = 0) {
    opd_rewrite rewrite = describe_rewrite<Apply>(name, doc, priority);
    rewrite.flags |= OPD_REWRITE_BEFORE_GRADIENTS;
    check(registrar_->add_rewrite(registrar_->host, &rewrite));
  }

  // A format of model files, which `Recognizes` tells from a file's bytes. Include
  // opdock/reader.hpp to use it.
  template <bool (*Recognizes)(std::string_view), void (*Read)(const ReadContext&)>
  void reader(const char* name, const char* doc, int priority = 0);

  // The same for a format that models are exported to, with opdock/writer.hpp.
  template <bool (*Expresses)(const Node&), void (*Write)(const WriteContext&)>
  void writer(const char* name, const char* doc);

  // A kind of device, which lives until the plugin shuts down.
  template <std::derived_from<Device> Kind, class... Arguments>
  Kind& device(Arguments&&... arguments) {
    auto made = std::make_unique<Kind>(std::forward<Arguments>(arguments)...);
    Kind& kind = *made;
    devices_.push_back(std::move(made));
    add(kind.abi());
    return kind;
  }

  void add(const opd_type& type) { check(registrar_->add_type(registrar_->host, &type)); }
  void add(const opd_device& device) { check(registrar_->add_device(registrar_->host, &device)); }
  void property(const char* name, const std::string& value) {
    check(registrar_->add_property(registrar_->host, name, value.c_str()));
  }

  // Gives computed text the lifetime that the builders need.
  const char* keep(std::string text) { return kept_.emplace_back(std::move(text)).c_str(); }

  template <void (*Fill)(Registry&)>
  static opd_plugin describe(const char* name, const char* version) {
    auto plugin = sized<opd_plugin>();
    plugin.name = name;
    plugin.version = version;
    plugin.oldest_abi = plugin.newest_abi = OPD_ABI_VERSION;
    plugin.init = [](void*, const opd_host*, const opd_registrar* registrar, void** state) {
      return guarded(registrar, [&] {
        auto registry = std::make_unique<Registry>(registrar);
        Fill(*registry);
        for (Definition& definition : registry->definitions_) definition.register_with(registrar);
        for (const KernelEntry& kernel : registry->kernels_) kernel.register_with(registrar);
        *state = registry.release();
      });
    };
    plugin.shutdown = [](void*, void* state) { delete static_cast<Registry*>(state); };
    return plugin;
  }

 private:
  template <void (*Apply)(const RewriteContext&)>
  opd_rewrite describe_rewrite(const char* name, const char* doc, int priority) const {
    auto rewrite = sized<opd_rewrite>();
    rewrite.name = name;
    rewrite.doc = doc;
    rewrite.priority = priority;
    if (serves_any_size_) rewrite.flags = OPD_REWRITE_ANY_SIZE;
    rewrite.apply = [](void*, const opd_rewrite_context* context) {
      return guarded(context, [&] { Apply(RewriteContext(context)); });
    };
    return rewrite;
  }

  [[gnu::noinline]] KernelEntry& add(opd_kernel& kernel, const char* type,
                                     const std::vector<DTypes>& dtypes) {
    kernel.type = type;
    if (serves_any_size_ || kernel.bind != nullptr) kernel.flags |= OPD_KERNEL_ANY_SIZE;
    return kernels_.emplace_back(kernel, dtypes);
  }

  const opd_registrar* registrar_;  // valid during init alone
  bool serves_any_size_ = false;
  std::vector<std::unique_ptr<Device>> devices_;
  std::deque<Definition> definitions_;
  std::deque<KernelEntry> kernels_;
  std::deque<std::string> kept_;
};

// An entry point for a plugin that is linked into the program instead of loaded.
template <void (*Fill)(Registry&), const char* Name, const char* Version>
const opd_plugin* plugin_entry(const opd_host*) {
  static const opd_plugin plugin = Registry::describe<Fill>(Name, Version);
  return &plugin;
}

}  // namespace opdock

// Exports the entry point. `fill` is a function void(opdock::Registry&).
#define OPDOCK_PLUGIN(name, version, fill)                                                \
  OPD_EXPORT const opd_plugin* opdock_plugin_entry(const opd_host*) {                     \
    static const opd_plugin plugin = ::opdock::Registry::describe<(fill)>(name, version); \
    return &plugin;                                                                       \
  }
