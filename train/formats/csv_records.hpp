// The syntax of CSV: RFC 4180, with any delimiter.
#pragma once

#include <array>
#include <deque>

#include "train/formats/text_reader.hpp"

namespace opdock::train {

inline constexpr int64_t kMostColumns = 1'000'000;

struct CsvDialect {
  std::string delimiter;       // a space stands for any run of spaces and tabs
  std::optional<bool> quotes;  // whether they enclose cells, if the job tells

  // Files with other delimiters than a spreadsheet's seldom quote, so there a cell may just begin
  // with a quotation.
  bool has_stray_quotes() const { return !quotes && delimiter != "," && delimiter != ";"; }
};

class MisplacedQuote : public Error {
 public:
  using Error::Error;
};

class CsvSplitter {
 public:
  explicit CsvSplitter(CsvDialect dialect);

  // Splits the first record. Its cells point into the text or into this object.
  Record split(std::string_view text, bool is_complete);
  const std::vector<std::string_view>& cells() const { return cells_; }
  bool has_quoted_cell() const { return has_quoted_cell_; }
  // For a record of several lines: whether the first and the last would each be a row of that many
  // cells, were its quotes mere text.
  bool joins_rows(size_t width) const;

 private:
  void split_plain(std::string_view line);
  Record split_in_general(std::string_view text, bool is_complete);
  // The cell whose opening quote is at `at`, which moves to its end. False if it is no quoted cell.
  bool take_quoted(std::string_view text, size_t& at, bool is_complete);
  // The bytes of the delimiter at the start of the text, or 0.
  size_t long_delimiter_size(std::string_view text) const;
  bool ends_cell(std::string_view text, size_t at) const;
  void require_room() const;

  CsvDialect dialect_;
  bool is_run_;
  bool is_long_;  // whether a delimiter may have several bytes
  bool reads_quotes_;
  std::array<bool, 256> may_end_cell_{};  // by byte
  std::vector<std::string_view> cells_;
  std::deque<std::string> unescaped_;
  bool has_quoted_cell_ = false;
  std::string_view first_line_;
  std::string_view last_line_;
};

bool are_blank(Cells cells);
// Whether there are that many, and only blank ones after them.
inline bool have_width(Cells cells, size_t width) {
  return cells.size() == width || (cells.size() > width && are_blank(cells.subspan(width)));
}

}  // namespace opdock::train
