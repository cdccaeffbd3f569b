#include "host/embed/standard_plugins.hpp"

// The build gives the plugins' entry points these names, and so leaves the usual one to the
// program.
extern "C" const opd_plugin* opdock_cpu_plugin_entry(const opd_host* host);
extern "C" const opd_plugin* opdock_onnx_plugin_entry(const opd_host* host);

namespace opdock::host {

void add_standard_plugins(Host& host, std::string_view /*device*/) {
  host.add_plugin(opdock_cpu_plugin_entry);
  host.add_plugin(opdock_onnx_plugin_entry);
}

}  // namespace opdock::host
