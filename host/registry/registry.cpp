#include "host/registry/registry.hpp"

#include <algorithm>
#include <set>

#include "host/core/text.hpp"
#include "host/registry/plugin.hpp"

namespace opdock::host {
namespace {

[[noreturn]] void clash(const std::string& what, const Plugin& first, const Plugin& second) {
  if (&first == &second) fail("the plugin '", first.name(), "' registers ", what, " twice");
  fail("the plugins '", first.name(), "' and '", second.name(), "' both register ", what);
}

template <class Map, class Key, class Entry>
void add_unique(Map& map, const Key& key, const Entry& entry, const std::string& what) {
  const auto [found, is_new] = map.emplace(key, &entry);
  if (!is_new) clash(what, *found->second->plugin, *entry.plugin);
}

std::string_view role_name(opd_role role) {
  switch (role) {
    case OPD_ROLE_ACCUMULATE: return "accumulate";
    case OPD_ROLE_FILL_LIKE: return "fill-like";
    case OPD_ROLE_GIVEN_FILL: return "given-fill";
    case OPD_ROLE_IDENTITY: return "identity";
    case OPD_ROLE_READ_STATE: return "read-state";
    case OPD_ROLE_WRITE_STATE: return "write-state";
    case OPD_ROLE_CONVERT_STORAGE: return "convert-storage";
    default: return "unknown";
  }
}

template <class Map>
auto values_of(const Map& map) {
  std::vector<typename Map::mapped_type> values;
  values.reserve(map.size());
  for (const auto& entry : map) values.push_back(entry.second);
  return values;
}

template <class Map>
auto by_falling_priority(const Map& map) {
  auto entries = values_of(map);
  std::ranges::stable_sort(entries, std::greater(),
                           [](const auto* entry) { return entry->abi.priority; });
  return entries;
}

}  // namespace

void Registry::add(const Offerings& offerings) {
  for (const OperatorEntry& entry : offerings.operators) {
    add_unique(operators_[entry.key.name], entry.key.version, entry,
               "the operator " + entry.full_name());
    if (entry.abi.role == OPD_ROLE_NONE) continue;
    add_unique(roles_, entry.abi.role, entry, concat("the ", role_name(entry.abi.role), " role"));
  }
  for (const KernelEntry& entry : offerings.kernels) {
    std::vector<const KernelEntry*>& kernels = kernels_[entry.key.name];
    for (const KernelEntry* other : kernels) {
      if (!entry.ties_with(*other)) continue;
      clash(concat("a ", entry.device, " kernel for ", entry.key.name, entry.signature(),
                   " with the same engine and priority"),
            *other->plugin, *entry.plugin);
    }
    const auto is_lower = [&](const KernelEntry* other) {
      return other->abi.priority < entry.abi.priority;
    };
    kernels.insert(std::ranges::find_if(kernels, is_lower), &entry);
  }
  for (const TypeEntry& entry : offerings.types) {
    add_unique(types_, entry.name, entry, "the type " + entry.name);
  }
  for (const DeviceEntry& entry : offerings.devices) {
    add_unique(devices_, entry.name, entry, "the device " + entry.name);
  }
  for (const RewriteEntry& entry : offerings.rewrites) {
    add_unique(rewrites_, entry.name, entry, "the rewrite " + entry.name);
  }
  for (const WriterEntry& entry : offerings.writers) {
    add_unique(writers_, entry.name, entry, "the writer " + entry.name);
  }
  for (const ReaderEntry& entry : offerings.readers) {
    add_unique(readers_, entry.name, entry, "the reader " + entry.name);
  }
}

const OperatorEntry* Registry::find(const OperatorKey& key) const {
  const auto found = operators_.find(key.name);
  if (found == operators_.end()) return nullptr;
  const auto& versions = found->second;
  if (key.version == 0) return versions.begin()->second;
  const auto newer = versions.upper_bound(key.version);
  return newer == versions.begin() ? nullptr : std::prev(newer)->second;
}

const OperatorEntry& Registry::at(std::string_view type) const {
  const OperatorEntry* entry = find(OperatorKey::parse(type));
  if (entry == nullptr) {
    fail("no plugin defines the operator '", type, "'", suggestion(type, operator_names()));
  }
  return *entry;
}

const OperatorEntry& Registry::for_role(opd_role role) const {
  const auto found = roles_.find(role);
  require(found != roles_.end(), "no plugin has an operator for the ", role_name(role), " role");
  return *found->second;
}

std::vector<const KernelEntry*> Registry::kernels_for(const OperatorEntry& definition) const {
  const auto found = kernels_.find(definition.key.name);
  if (found == kernels_.end()) return {};
  std::vector<const KernelEntry*> kernels = found->second;
  std::erase_if(kernels, [&](const KernelEntry* kernel) {
    return kernel->key.version != definition.key.version;
  });
  return kernels;
}

void Registry::require_engine(const std::string& engine) const {
  if (engine.empty()) return;
  std::set<std::string> engines;
  for (const auto& entry : kernels_) {
    for (const KernelEntry* kernel : entry.second) engines.insert(kernel->engine);
  }
  if (engines.contains(engine)) return;
  fail("no plugin has a kernel for the engine '", engine, "'",
       suggestion(engine, {engines.begin(), engines.end()}));
}

const TypeEntry& Registry::type(std::string_view name) const {
  const auto found = types_.find(name);
  require(found != types_.end(), "no plugin registers the type '", name, "'");
  return *found->second;
}

std::vector<const OperatorEntry*> Registry::operators() const {
  std::vector<const OperatorEntry*> all;
  for (const auto& [name, versions] : operators_) {
    for (const auto& [version, entry] : versions) all.push_back(entry);
  }
  return all;
}

std::vector<std::string> Registry::operator_names() const {
  std::vector<std::string> names;
  for (const OperatorEntry* entry : operators()) names.push_back(entry->full_name());
  return names;
}

std::vector<const DeviceEntry*> Registry::devices() const { return values_of(devices_); }

std::vector<const RewriteEntry*> Registry::rewrites() const {
  return by_falling_priority(rewrites_);
}

std::vector<std::string> Registry::rewrite_names() const {
  std::vector<std::string> names;
  for (const RewriteEntry* entry : rewrites()) names.push_back(entry->name);
  return names;
}

const WriterEntry& Registry::writer(std::string_view format) const {
  const auto found = writers_.find(format);
  require(found != writers_.end(), "no plugin that is loaded writes ", format);
  return *found->second;
}

std::vector<const ReaderEntry*> Registry::readers() const { return by_falling_priority(readers_); }

}  // namespace opdock::host
