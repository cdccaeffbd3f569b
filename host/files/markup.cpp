#include "host/files/markup.hpp"

#include "host/files/json.hpp"
#include "opdock/error.hpp"

namespace opdock::host {

std::string escaped(std::string_view text) {
  // By way of JSON, which replaces what is not UTF-8.
  const Json valid = parse_json(json_text(text, -1));
  std::string result;
  for (const char letter : JsonPath(valid).text()) {
    const auto code = static_cast<unsigned char>(letter);
    if (code == '\n' || std::string_view("&<>\"'").find(letter) != std::string_view::npos) {
      result += concat("&#", int{code}, ";");
    } else {
      result += code < ' ' ? '?' : letter;  // XML has no way to write these
    }
  }
  // Nor U+FFFE and U+FFFF.
  for (const std::string_view banned : {"\xEF\xBF\xBE", "\xEF\xBF\xBF"}) {
    for (size_t at = result.find(banned); at != std::string::npos; at = result.find(banned, at))
      result.replace(at, banned.size(), "?");
  }
  return result;
}

}  // namespace opdock::host
