#include "python/native/pickles.hpp"

#include <algorithm>
#include <filesystem>

#include "host/files/npy.hpp"
#include "host/net/net_file.hpp"
#include "host/registry/objects.hpp"

namespace opdock::python {
namespace {

nb::bytes to_bytes(std::string_view bytes) { return nb::bytes(bytes.data(), bytes.size()); }

// The state keeps them alive.
std::string_view bytes_in(nb::handle state) {
  const auto bytes = nb::cast<nb::bytes>(state);
  return {bytes.c_str(), bytes.size()};
}

}  // namespace

nb::tuple pickled(const host::ValueType& type) {
  return nb::make_tuple(
      static_cast<int>(type.kind), static_cast<int>(type.dtype), static_cast<int>(type.storage),
      std::string(type.type_name == nullptr ? "" : type.type_name),
      std::vector<int64_t>(type.shape.begin(), type.shape.end()), type.has_open_rank);
}

host::ValueType unpickled_type(nb::handle state, Runtime& runtime) {
  const auto name = nb::cast<std::string>(state[3]);
  return {static_cast<opd_kind>(nb::cast<int>(state[0])),
          static_cast<DType>(nb::cast<int>(state[1])),
          static_cast<Storage>(nb::cast<int>(state[2])),
          name.empty() ? nullptr : runtime.host().registry().type(name).name.c_str(),
          Shape(nb::cast<std::vector<int64_t>>(state[4])),
          nb::cast<bool>(state[5])};
}

nb::tuple pickled(const host::Value& value, Runtime& runtime, const std::string& name) {
  if (value.device() != nullptr) {
    host::Value copy;
    runtime.work([&] { copy.assign(runtime.host().allocator(), value); });
    return pickled(copy, runtime, name);
  }
  nb::list parts;
  if (value.type().kind == OPD_OBJECT) {
    const host::TypeEntry& type = runtime.host().registry().type(value.type().type_name);
    if (!host::is_storable(type)) {
      raise(PyExc_TypeError, concat("cannot pickle or copy '", name, "': its type ", type.name,
                                    " has no way to be saved"));
    }
    parts.append(to_bytes(host::save_object(type, value.abi()->data)));
  }
  for (const host::Value* part : value.parts()) {
    if (part != nullptr) parts.append(to_bytes(host::bytes_of(part->tensor())));
  }
  return nb::make_tuple(pickled(value.type()), value.stored(), parts);
}

host::Value unpickled_value(nb::handle state, Runtime& runtime, const std::string& name) {
  const host::ValueType type = unpickled_type(state[0], runtime);
  const nb::object parts = state[2];
  host::Value value;
  if (type.kind == OPD_ABSENT) return value;
  value.describe(type);
  if (type.kind == OPD_OBJECT) {
    value.hold(host::load_object(runtime.host().registry().type(type.type_name), bytes_in(parts[0]),
                                 name));
    return value;
  }
  value.allocate(runtime.host().allocator(), nb::cast<int64_t>(state[1]));
  size_t index = 0;
  for (const host::Value* part : value.parts()) {
    if (part == nullptr) continue;
    const std::string_view bytes = bytes_in(parts[index++]);
    require(std::ssize(bytes) == part->type().byte_size(), "the pickle of '", name, "' is damaged");
    std::ranges::copy(bytes, static_cast<char*>(part->abi()->data));
  }
  return value;
}

nb::bytes pickled(const host::Net& net) {
  return to_bytes(serialize_net(net, host::NetFormat::binary));
}

host::Net unpickled_net(nb::handle state) {
  return parse_net(bytes_in(state), host::NetFormat::binary);
}

nb::dict pickled_plugins(Runtime& runtime) {
  nb::dict paths;
  for (const auto& [name, path] : runtime.settings().plugins) paths[nb::cast(name)] = path;
  return paths;
}

void restore_plugins(nb::handle state) {
  for (const auto& entry : nb::cast<std::map<std::string, std::string>>(state)) {
    const auto has_name = [&](const auto& plugin) { return plugin->name() == entry.first; };
    std::error_code ignored;
    if (std::ranges::none_of(Runtime::current()->host().plugins(), has_name) &&
        std::filesystem::exists(entry.second, ignored))
      Runtime::load_everywhere(entry.second);
  }
}

}  // namespace opdock::python
