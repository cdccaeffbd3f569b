// Checks of a whole plugin or device. They return what is wrong, or nothing, and may throw.
#pragma once

#include "conformance/rig.hpp"

namespace opdock::conformance {

// In plugin.cpp. The process must not have the plugin loaded otherwise.
std::string check_symbols(const std::string& path);
std::string check_unload(const std::string& path);
std::string check_loading(const std::string& path);

// This one takes it loaded.
std::string check_definitions(const host::Registry& registry, const host::Plugin& plugin);

// In reader.cpp. `samples` are files, of which those count that the reader recognizes.
Result examine_reader(Rig& rig, const std::string& name, std::span<const std::string> samples);

// In device.cpp.
struct DeviceCheck {
  const char* name;
  std::string (*run)(host::Device& device);
};
std::span<const DeviceCheck> device_checks();

}  // namespace opdock::conformance
