#include "cli/output.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>

namespace opdock::cli {
namespace {

void write_line(std::FILE* stream, std::string_view text) {
  std::fputs((printable(text) + "\n").c_str(), stream);
}

}  // namespace

std::string printable(std::string_view text) {
  std::string shown;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    shown += (code < ' ' && code != '\n') || code == 0x7F ? fmt::format("\\x{:02x}", code)
                                                          : std::string(1, letter);
  }
  return shown;
}

void print_line(std::string_view text) { write_line(stdout, text); }

void print_json(const host::Json& json) { std::puts(host::json_text(json).c_str()); }

void print_error(std::string_view message) {
  write_line(stderr, fmt::format("opdock: {}", message));
}

void print_warning(std::string_view message) {
  write_line(stderr, fmt::format("opdock: warning: {}", message));
}

void print_table(const Table& rows, std::string_view indent) {
  constexpr size_t kWidestColumn = 48;  // a longer cell pushes its own row out, not all
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], std::min(row[i].size(), kWidestColumn));
    }
  }
  for (const auto& row : rows) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      line += row[i] + std::string(widths[i] - std::min(widths[i], row[i].size()) + 2, ' ');
    }
    line.erase(line.find_last_not_of(' ') + 1);
    print_line(line);
  }
}

}  // namespace opdock::cli
