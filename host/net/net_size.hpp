// Counts a NetDef's parts without building them. A part can take a hundred times more memory than
// file, so a net past the limits must be refused before it is parsed.
#pragma once

#include <string_view>

namespace opdock::host {

// False if the bytes are so malformed that the parts cannot be counted.
[[nodiscard]] bool check_binary_net_size(std::string_view bytes);
// It leaves all other faults to the parser.
void check_text_net_size(std::string_view text);

}  // namespace opdock::host
