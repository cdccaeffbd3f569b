// Nets in files: binary NetDef, text NetDef, and JSON.
#pragma once

#include <string>
#include <string_view>

#include "host/net/net.hpp"

namespace opdock::host {

enum class NetFormat { binary, text, json };

Net parse_net(std::string_view bytes, NetFormat format);
std::string serialize_net(const Net& net, NetFormat format);

// The format is told from the contents.
Net parse_net(std::string_view bytes);
Net read_net(const std::string& path);
// .json is JSON, .pbtxt and its like are text, and all else is binary. The extension of another
// format, such as .onnx, is refused.
void write_net(const Net& net, const std::string& path);

}  // namespace opdock::host
