// opdock plugins, devices and ops.
#include <map>

#include "cli/output.hpp"
#include "cli/setup.hpp"
#include "host/core/abi_struct.hpp"
#include "host/core/text.hpp"
#include "host/engines.hpp"
#include "host/registry/reference.hpp"

namespace opdock::cli {
namespace {

using host::Json;

std::unique_ptr<host::Host> make_host_with_all_devices(const Arguments& arguments) {
  auto host = make_host(arguments);
  host->load_all_device_plugins();
  return host;
}

// One row for each device of a kind, or one that says why there is none.
Table rows_of(const host::DeviceEntry& kind, host::Host& host) {
  if (kind.abi.count <= 0) return {{kind.name, "no", kind.note}};
  Table rows;
  for (int index = 0; index < kind.abi.count; ++index) {
    const std::string name = concat(kind.name, ":", index);
    try {
      host::Device& device = *host.device(name);
      const int64_t memory = device.allocator().limit();
      rows.push_back({name, "yes",
                      concat(device.is_emulated() ? "emulated: " : "",
                             host::text_or_empty(device.properties().description),
                             memory == INT64_MAX ? "" : ", " + host::byte_size_text(memory))});
    } catch (const Error& error) {
      rows.push_back({name, "no", error.what()});
    }
  }
  return rows;
}

// In running order.
Json::Array list_rewrites(const host::Plugin& plugin, const host::Registry& registry, Table& rows) {
  Json::Array list;
  for (const host::RewriteEntry* entry : registry.rewrites()) {
    if (entry->plugin != &plugin) continue;
    rows.push_back({entry->name, entry->note});
    list.push_back(
        Json::object({{"name", entry->name},
                      {"doc", entry->note},
                      {"priority", entry->abi.priority},
                      {"device", entry->device.empty() ? Json() : Json(entry->device)}}));
  }
  return list;
}

}  // namespace

int list_plugins(const Arguments& arguments) {
  const auto host = make_host_with_all_devices(arguments);
  std::vector<host::Host::Declined> absent = host->declined();
  for (const std::string& engine : host::engine_plugin_names()) {
    if (auto cause = host::load_engine_plugin(*host, engine)) absent.push_back({engine, *cause});
  }
  Json::Array loaded;
  Json::Array declined;
  for (const auto& plugin : host->plugins()) {
    const host::Offerings& offers = plugin->offerings();
    const std::pair<const char*, size_t> counts[] = {
        {"operators", offers.operators.size()}, {"kernels", offers.kernels.size()},
        {"types", offers.types.size()},         {"devices", offers.devices.size()},
        {"rewrites", offers.rewrites.size()},   {"readers", offers.readers.size()},
        {"writers", offers.writers.size()}};
    Json json = Json::object({{"name", plugin->name()},
                              {"version", plugin->version()},
                              {"path", plugin->library().path}});
    Table rows{{"path", plugin->library().path}};
    for (const auto& [what, count] : counts) {
      json.set(what, count);
      if (count > 0) rows.push_back({what, concat(count)});
    }
    for (const auto& [name, value] : offers.properties) rows.push_back({name, value});
    json.set("properties", Json::object({offers.properties.begin(), offers.properties.end()}));
    Json::Array dormant;
    std::map<std::string, size_t> kernels_by_device;
    for (const host::DeviceEntry& device : offers.devices) kernels_by_device[device.name] = 0;
    for (const host::KernelEntry& kernel : offers.kernels) ++kernels_by_device[kernel.device];
    for (const auto& [kind, count] : kernels_by_device) {
      const std::optional<std::string> cause = why_dormant(kind, host->registry());
      if (!cause) continue;
      rows.push_back(
          {"dormant", concat(count, " kernel(s), as there is no ", kind, " device: ", *cause)});
      dormant.push_back(Json::object({{"device", kind}, {"kernels", count}, {"cause", *cause}}));
    }
    json.set("dormant", std::move(dormant));
    Table rewrites;
    json.set("rewrite_list", list_rewrites(*plugin, host->registry(), rewrites));
    loaded.push_back(std::move(json));
    if (arguments.json) continue;
    print_line(concat(plugin->name(), " ", plugin->version()));
    print_table(rows, "  ");
    if (!rewrites.empty()) print_line("  its rewrites, in running order:");
    print_table(rewrites, "    ");
  }
  for (const auto& [path, cause] : absent) {
    declined.push_back(Json::object({{"path", path}, {"cause", cause}}));
    if (!arguments.json) print_line("not loaded: " + cause);
  }
  if (arguments.json) print_json(Json::object({{"plugins", loaded}, {"declined", declined}}));
  return 0;
}

int list_devices(const Arguments& arguments) {
  const auto host = make_host_with_all_devices(arguments);
  Table rows{{"cpu", "yes",
              concat(host->pool().size(), " thread(s), ",
                     host::byte_size_text(host->allocator().limit()))}};
  for (const host::DeviceEntry* device : host->registry().devices()) {
    std::ranges::move(rows_of(*device, *host), std::back_inserter(rows));
  }
  Json::Array devices;
  for (const auto& row : rows) {
    devices.push_back(
        Json::object({{"name", row[0]}, {"available", row[1] == "yes"}, {"note", row[2]}}));
  }
  rows.insert(rows.begin(), {"device", "available", ""});
  arguments.json ? print_json(Json::object({{"devices", devices}})) : print_table(rows);
  return 0;
}

int list_operators(const Arguments& arguments) {
  const auto host = make_host_with_all_devices(arguments);
  const host::Registry& registry = host->registry();
  if (!arguments.operator_name.empty()) {
    const host::OperatorEntry& entry = registry.at(arguments.operator_name);
    arguments.json ? print_json(reference_json(entry, registry))
                   : print_line(reference_text(entry, registry));
    return 0;
  }
  Table rows;
  Json::Array operators;
  for (const host::OperatorEntry* entry : registry.operators()) {
    rows.push_back({entry->full_name(), entry->doc});
    operators.push_back(reference_json(*entry, registry));
  }
  arguments.json ? print_json(Json::object({{"operators", operators}})) : print_table(rows);
  return 0;
}

}  // namespace opdock::cli
