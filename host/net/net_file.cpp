#include "host/net/net_file.hpp"

#include <algorithm>

#include "host/core/limits.hpp"
#include "host/core/text.hpp"
#include "host/files/extensions.hpp"
#include "host/files/file.hpp"
#include "host/net/net_json.hpp"
#include "host/net/net_proto.hpp"

namespace opdock::host {
namespace {

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// Every operator in a binary net starts with the control character 0x12, and so does no text.
NetFormat format_of(std::string_view bytes) {
  const auto is_control = [](unsigned char c) { return c < '\t' || (c > '\r' && c < ' '); };
  if (bytes.empty() || std::ranges::any_of(bytes, is_control)) return NetFormat::binary;
  const size_t first = bytes.find_first_not_of(" \t\r\n");
  // JSON may start with a comment; those of the text format start with '#'.
  const bool is_json =
      first != std::string_view::npos && (bytes[first] == '{' || bytes[first] == '/');
  return is_json ? NetFormat::json : NetFormat::text;
}

}  // namespace

Net parse_net(std::string_view bytes, NetFormat format) {
  if (format == NetFormat::json) return net_from_json(parse_json(bytes));
  return format == NetFormat::text ? parse_text_net(bytes) : parse_binary_net(bytes);
}

std::string serialize_net(const Net& net, NetFormat format) {
  if (format == NetFormat::json) return json_text(net_to_json(net)) + "\n";
  return format == NetFormat::text ? serialize_text_net(net) : serialize_binary_net(net);
}

Net parse_net(std::string_view bytes) {
  require(std::ssize(bytes) <= kMaxNetFileSize, "the net is larger than the limit of ",
          byte_size_text(kMaxNetFileSize));
  if (bytes.starts_with(kByteOrderMark)) bytes.remove_prefix(kByteOrderMark.size());
  const NetFormat format = format_of(bytes);
  try {
    return parse_net(bytes, format);
  } catch (const Error&) {
    // A binary net without operators may be all printable: its first tag is a line feed.
    if (format == NetFormat::binary || !bytes.starts_with('\n') || !is_binary_net(bytes)) throw;
    return parse_binary_net(bytes);
  }
}

Net read_net(const std::string& path) {
  const std::string file = read_file(path, kMaxNetFileSize);
  return located([&] { return path; },
                 [&] {
                   require(extension_of(path) != ".onnx",
                           "an ONNX file is a whole model, not a net alone: open it as a model");
                   return parse_net(file);
                 });
}

void write_net(const Net& net, const std::string& path) {
  const std::string extension = extension_of(path);
  NetFormat format = extension == ".json" ? NetFormat::json : NetFormat::binary;
  for (const char* text : {".pbtxt", ".prototxt", ".pbtext", ".textproto", ".txtpb"}) {
    if (extension == text) format = NetFormat::text;
  }
  if (format == NetFormat::binary) refuse_foreign_extension(path, "a binary NetDef", {".pb"});
  write_file(path, {serialize_net(net, format)});
}

}  // namespace opdock::host
