#include "train/formats/csv_records.hpp"

#include <algorithm>

#include "host/core/text.hpp"

namespace opdock::train {
namespace {

bool ends_line(std::string_view text, size_t at) {
  return at == text.size() || text[at] == '\n' || text[at] == '\r';
}

[[noreturn]] void refuse_quote(std::string_view rest, bool is_closed, bool is_complete) {
  const std::string fault =
      is_closed     ? "is closed before the cell ends"
      : is_complete ? "is never closed"
                    : "is not closed within the limit of " + host::byte_size_text(kLongestRecord);
  throw MisplacedQuote(concat("the quote that opens ", excerpt(rest), " ", fault,
                              "; within quotes, a quote is written twice, and with the data's key "
                              "\"quotes\": false they are mere text"));
}

}  // namespace

bool are_blank(Cells cells) {
  return std::ranges::all_of(cells, [](std::string_view cell) { return trimmed(cell).empty(); });
}

CsvSplitter::CsvSplitter(CsvDialect dialect)
    : dialect_(std::move(dialect)),
      is_run_(dialect_.delimiter == " "),
      is_long_(is_run_ || dialect_.delimiter.size() > 1),
      reads_quotes_(dialect_.quotes.value_or(true)) {
  for (const unsigned char byte : {'\n', '\r', dialect_.delimiter.front(), is_run_ ? '\t' : '\n'}) {
    may_end_cell_[byte] = true;
  }
}

void CsvSplitter::require_room() const {
  require(std::ssize(cells_) < kMostColumns, "the line has more than the limit of ", kMostColumns,
          " columns");
}

Record CsvSplitter::split(std::string_view text, bool is_complete) {
  std::string_view line;
  const Record record = first_line(text, is_complete, line);
  if (record.size == 0) return record;
  cells_.clear();
  has_quoted_cell_ = false;
  if (is_long_ || (reads_quotes_ && line.find('"') != std::string_view::npos)) {
    return split_in_general(text, is_complete);
  }
  split_plain(line);
  return record;
}

void CsvSplitter::split_plain(std::string_view line) {
  // A piece's delimiters are listed without a branch, as cells end where no predictor expects it.
  constexpr size_t kPiece = 256;
  uint8_t ends[kPiece];
  const char delimiter = dialect_.delimiter.front();
  const char* start = line.begin();
  for (size_t first = 0; first < line.size(); first += kPiece) {
    const std::string_view piece = line.substr(first, kPiece);
    size_t count = 0;
    for (size_t i = 0; i < piece.size(); ++i) {
      ends[count] = static_cast<uint8_t>(i);
      count += piece[i] == delimiter ? 1 : 0;
    }
    for (const uint8_t end : std::span(ends, count)) {
      cells_.emplace_back(start, &piece[end]);
      start = &piece[end] + 1;
    }
    require_room();
  }
  cells_.emplace_back(start, line.end());
}

size_t CsvSplitter::long_delimiter_size(std::string_view text) const {
  if (is_run_) return std::min(text.find_first_not_of(" \t"), text.size());
  return text.starts_with(dialect_.delimiter) ? dialect_.delimiter.size() : 0;
}

[[gnu::always_inline]] inline bool CsvSplitter::ends_cell(std::string_view text, size_t at) const {
  return at == text.size() ||
         (may_end_cell_[static_cast<unsigned char>(text[at])] &&
          (!is_long_ || ends_line(text, at) || long_delimiter_size(text.substr(at)) > 0));
}

bool CsvSplitter::take_quoted(std::string_view text, size_t& at, bool is_complete) {
  size_t close = text.find('"', at + 1);
  bool has_escapes = false;
  while (close < text.size() - 1 && text[close + 1] == '"') {
    has_escapes = true;
    close = text.find('"', close + 2);
  }
  const bool is_closed = close != std::string_view::npos;
  size_t end = is_closed ? close + 1 : text.size();
  while (!ends_cell(text, end) && text[end] == ' ') ++end;
  if (!is_complete && end + dialect_.delimiter.size() > text.size() &&
      (is_closed || std::ssize(text) <= kLongestRecord)) {
    at = text.size();  // only more text can tell
    return true;
  }
  if (!is_closed || !ends_cell(text, end)) {
    if (dialect_.has_stray_quotes()) return false;
    refuse_quote(text.substr(at), is_closed, is_complete);
  }
  std::string_view cell(&text[at] + 1, &text[close]);
  if (has_escapes) {
    std::string& plain = unescaped_.emplace_back();
    for (size_t i = 0; i < cell.size(); i += cell[i] == '"' ? 2 : 1) plain += cell[i];
    cell = plain;
  }
  cells_.emplace_back(cell.data(), cell.size());
  has_quoted_cell_ = true;
  at = end;
  return true;
}

Record CsvSplitter::split_in_general(std::string_view text, bool is_complete) {
  unescaped_.clear();
  size_t at = is_run_ ? long_delimiter_size(text) : 0;
  do {
    require_room();
    const size_t start = at;
    while (at < text.size() && text[at] == ' ' && !ends_cell(text, at)) ++at;
    if (!reads_quotes_ || at == text.size() || text[at] != '"' ||
        !take_quoted(text, at, is_complete)) {
      while (!ends_cell(text, at)) ++at;
      cells_.push_back(text.substr(start, at - start));
    }
    if (ends_line(text, at)) break;
    at += is_long_ ? long_delimiter_size(text.substr(at)) : 1;
  } while (!is_run_ || !ends_line(text, at));
  const size_t ending = at == text.size() ? 0 : line_end_size(text.substr(at), is_complete);
  if (ending == 0 && !is_complete) return {};
  Record record{at + ending};
  std::string_view rest = text.substr(0, at);
  rest.remove_prefix(first_line(rest, true, first_line_).size);
  for (; !rest.empty(); ++record.lines) rest.remove_prefix(first_line(rest, true, last_line_).size);
  return record;
}

bool CsvSplitter::joins_rows(size_t width) const {
  CsvSplitter plain(CsvDialect{dialect_.delimiter, false});
  return std::ranges::all_of(std::array{first_line_, last_line_}, [&](std::string_view line) {
    plain.split(line, true);
    return have_width(plain.cells(), width);
  });
}

}  // namespace opdock::train
