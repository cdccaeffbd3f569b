#include "host/registry/reference.hpp"

#include "host/core/text.hpp"
#include "host/registry/plugin.hpp"

namespace opdock::host {
namespace {

const char* gradient_word(const OperatorEntry& entry) {
  switch (entry.abi.gradient) {
    case OPD_GRADIENT_MAKER: return "yes";
    case OPD_GRADIENT_NONE: return "stops here";
    case OPD_GRADIENT_FORBIDDEN: return "forbidden";
    default: return "none registered";
  }
}

Json default_of(const AttributeSpec& spec) {
  if (!spec.default_value) return {};
  const Attribute& value = *spec.default_value;
  Json::Array list(value.ints.begin(), value.ints.end());
  for (const float number : value.floats) list.push_back(Json::from_float(number));
  list.insert(list.end(), value.strings.begin(), value.strings.end());
  return value.type <= OPD_ATTRIBUTE_NET ? list.at(0) : Json(list);
}

Json slots_json(const Slots& slots) {
  Json::Array list;
  for (const Slot& slot : slots.all()) {
    list.push_back(Json::object({{"name", slot.name},
                                 {"doc", slot.doc},
                                 {"optional", slot.is(OPD_SLOT_OPTIONAL)},
                                 {"variadic", slot.is(OPD_SLOT_VARIADIC)}}));
  }
  return list;
}

std::string section(const char* title, const Table& rows) {
  return rows.empty() ? "" : concat("\n", title, "\n", table_text(rows, "  "));
}

Table rows_of(const Slots& slots) {
  Table rows;
  for (const Slot& slot : slots.all()) {
    rows.push_back({slot.name + (slot.is(OPD_SLOT_VARIADIC) ? "..." : ""),
                    (slot.is(OPD_SLOT_OPTIONAL) ? "Optional. " : "") + slot.doc});
  }
  return rows;
}

}  // namespace

std::optional<std::string> why_dormant(const std::string& kind, const Registry& registry) {
  if (kind == "cpu") return std::nullopt;
  const DeviceEntry* device = registry.find_device(kind);
  if (device == nullptr) return "no loaded plugin offers it";
  return device->abi.count > 0 ? std::nullopt : std::optional(device->note);
}

std::string kernel_name(const KernelEntry* kernel) {
  if (kernel == nullptr) return "none needed";
  return concat(kernel->plugin->name(), kernel->engine.empty() ? "" : ":", kernel->engine,
                kernel->abi.dispatch == OPD_DISPATCH_SPARSE ? " (sparse)" : "");
}

Json reference_json(const OperatorEntry& entry, const Registry& registry) {
  Json::Array attributes;
  for (const AttributeSpec& spec : entry.attributes) {
    attributes.push_back(Json::object({{"name", spec.name},
                                       {"type", describe_attribute_type(spec.type)},
                                       {"required", spec.is_required},
                                       {"default", default_of(spec)},
                                       {"doc", spec.doc}}));
  }
  Json::Array kernels;
  for (const KernelEntry* kernel : registry.kernels_for(entry)) {
    kernels.push_back(Json::object({{"plugin", kernel->plugin->name()},
                                    {"device", kernel->device},
                                    {"engine", kernel->engine},
                                    {"dtypes", kernel->signature()},
                                    {"sparse", kernel->abi.dispatch == OPD_DISPATCH_SPARSE}}));
  }
  // As a net names it: a plain name means the first version that there is.
  const bool is_first = registry.find({entry.key.name, 0}) == &entry;
  return Json::object({{"name", is_first ? entry.key.name : entry.full_name()},
                       {"version", entry.key.version},
                       {"plugin", entry.plugin->name()},
                       {"doc", entry.doc},
                       {"inputs", slots_json(entry.inputs)},
                       {"outputs", slots_json(entry.outputs)},
                       {"attributes", attributes},
                       {"gradient", gradient_word(entry)},
                       {"declares_parameters", entry.abi.declare_parameters != nullptr},
                       {"on_cpu", entry.is(OPD_OPERATOR_ON_CPU | OPD_OPERATOR_FROM_CPU)},
                       {"kernels", kernels}});
}

std::string reference_text(const OperatorEntry& entry, const Registry& registry) {
  std::string text = concat(entry.full_name(), ", from the plugin '", entry.plugin->name(), "'\n",
                            entry.doc, "\n");
  text += section("Inputs", rows_of(entry.inputs));
  text += section("Outputs", rows_of(entry.outputs));
  Table attributes;
  for (const AttributeSpec& spec : entry.attributes) {
    const std::string presence = spec.default_value ? "= " + json_text(default_of(spec), -1)
                                                    : (spec.is_required ? "required" : "");
    attributes.push_back(
        {spec.name, std::string(describe_attribute_type(spec.type)), presence, spec.doc});
  }
  text += section("Attributes", attributes);
  Table kernels;
  for (const KernelEntry* kernel : registry.kernels_for(entry)) {
    kernels.push_back({kernel->device, kernel->signature(),
                       kernel->abi.dispatch == OPD_DISPATCH_SPARSE ? "sparse" : "dense",
                       kernel->engine.empty() ? "default engine" : kernel->engine,
                       concat("from '", kernel->plugin->name(), "'",
                              why_dormant(kernel->device, registry) ? ", dormant" : "")});
  }
  text += section("Kernels", kernels);
  Table pairs;
  for (const opd_in_place& pair : entry.in_place) {
    pairs.push_back({concat("output ", pair.output, pair.is_required != 0 ? " must" : " may",
                            " overwrite input ", pair.input)});
  }
  text += section("In place", pairs);
  if (entry.abi.declare_parameters != nullptr)
    text += "\nAs a layer, it declares its parameters.\n";
  return concat(text, "\nGradient: ", gradient_word(entry));
}

}  // namespace opdock::host
