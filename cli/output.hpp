// Printing. Names come from users' files, so control characters never reach the terminal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "host/files/json.hpp"

namespace opdock::cli {

void print_line(std::string_view text);
void print_json(const host::Json& json);
void print_error(std::string_view message);
void print_warning(std::string_view message);

// In aligned columns.
using Table = std::vector<std::vector<std::string>>;
void print_table(const Table& rows, std::string_view indent = "");

// Shows control characters, other than line feeds, as \xNN.
std::string printable(std::string_view text);

}  // namespace opdock::cli
