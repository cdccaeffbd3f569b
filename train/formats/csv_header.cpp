#include "train/formats/csv_header.hpp"

#include <algorithm>

#include "host/core/text.hpp"

namespace opdock::train {
namespace {

constexpr int64_t kMostLinesToHeader = 100;

std::string folded(std::string_view name) {
  std::string buffer;
  std::string normal;
  return std::string(lower_case(is_utf8(name) ? composed(name, normal) : name, buffer));
}

// The same for names that differ in letter case alone.
size_t initial_of(std::string_view name) {
  return name.empty() ? 0 : std::min(static_cast<unsigned char>(name.front()) | 0x20U, 0x80U);
}

// A record that is tried as the header.
struct Candidate {
  CsvHeader header;
  size_t end = 0;    // in the cursor's rest
  size_t cells = 0;  // with the empty ones at the end, which are no names
  size_t found = 0;
  std::string lacking;

  size_t width() const { return header.names().size(); }
  bool is_whole() const { return width() > 0 && lacking.empty(); }
  bool beats(const Candidate& other) const {
    if (other.width() == 0) return width() > 0;
    return found != other.found ? found > other.found
                                : header.line == other.header.line && width() > other.width();
  }
};

// Looks at the first lines of a file. Offsets count from the cursor, which it does not move.
class HeaderScanner {
 public:
  HeaderScanner(Cursor& cursor, const ColumnNames& wanted) : cursor_(cursor), wanted_(wanted) {}

  bool has_text_at(size_t offset) { return cursor_.load(static_cast<int64_t>(offset) + 1); }

  size_t line_size(size_t offset, int64_t line) {
    return record_at(offset, line,
                     [](std::string_view text, bool is_complete) {
                       std::string_view ignored;
                       return first_line(text, is_complete, ignored);
                     })
        .size;
  }

  Candidate candidate_at(size_t offset, int64_t line, const CsvDialect& dialect) {
    CsvSplitter splitter(dialect);
    bool is_csv = true;  // a title need not be
    const Record record = record_at(offset, line, [&](std::string_view text, bool is_complete) {
      try {
        return splitter.split(text, is_complete);
      } catch (const MisplacedQuote&) {
        is_csv = false;
        return Record{1};
      }
    });
    Candidate candidate;
    if (!is_csv) return candidate;
    ColumnNames names;
    for (const std::string_view cell : splitter.cells()) names.emplace_back(trimmed(cell));
    candidate.cells = names.size();
    while (!names.empty() && names.back().empty()) names.pop_back();
    candidate.header = CsvHeader(dialect, std::move(names), line);
    candidate.header.next_line = line + record.lines;
    candidate.end = offset + record.size;
    for (const std::string& column : wanted_) {
      if (candidate.header.has(column)) {
        ++candidate.found;
      } else if (candidate.lacking.empty()) {
        candidate.lacking = column;
      }
    }
    return candidate;
  }

  // The best reading of the first line from there on that has a cell with text.
  Candidate next_filled(size_t offset, int64_t line, std::span<const CsvDialect> dialects) {
    for (; line <= kMostLinesToHeader && has_text_at(offset); offset += line_size(offset, line++)) {
      Candidate best;
      bool is_blank = false;
      for (const CsvDialect& dialect : dialects) {
        Candidate candidate = candidate_at(offset, line, dialect);
        is_blank = is_blank || (candidate.cells > 0 && candidate.width() == 0);
        if (candidate.beats(best)) best = std::move(candidate);
      }
      if (!is_blank) return best;
    }
    return {};
  }

 private:
  template <class Split>
  Record record_at(size_t offset, int64_t line, const Split& split) {
    return host::located([&] { return concat("line ", line); },
                         [&] { return load_record(cursor_, offset, split); });
  }

  Cursor& cursor_;
  const ColumnNames& wanted_;
};

// A title may name the columns too. One name alone may as well be a value in the first row.
bool is_title_of(const Candidate& upper, const Candidate& lower, const ColumnNames& wanted) {
  if (!lower.is_whole() || !upper.header.has_words() || !lower.header.has_words()) return false;
  const auto is_another = [&](const std::string& name) {
    return folded(name) != folded(wanted[0]);
  };
  const auto is_below = [&](const std::string& name) {
    return name.empty() || lower.header.has(name);
  };
  return std::ranges::any_of(wanted, is_another) ||
         (lower.width() > 1 && lower.cells >= upper.width() &&
          std::ranges::all_of(upper.header.names(), is_below));
}

// A line above the header, as one dialect splits it.
struct SkippedLine {
  int64_t line;
  std::string delimiter;
  size_t cells;
  size_t filled_cells;
};

SkippedLine skipped_line(const Candidate& candidate) {
  const ColumnNames& names = candidate.header.names();
  return {candidate.header.line, candidate.header.dialect.delimiter, candidate.cells,
          names.size() - std::ranges::count(names, "")};
}

void note_rows_above(CsvHeader& header, const std::vector<SkippedLine>& lines) {
  const size_t width = header.names().size();
  for (const SkippedLine& above : lines) {
    if (above.line < header.line && above.delimiter == header.dialect.delimiter &&
        above.cells >= width && above.filled_cells >= std::min<size_t>(width, 2)) {
      header.skipped_lines.emplace_back(Omission::row_above_header, above.line);
    }
  }
}

[[noreturn]] void refuse_as_header(const Candidate& best) {
  require(best.width() > 0, "there is no header in the first ", kMostLinesToHeader, " lines");
  const std::string suggestion = host::suggestion(best.lacking, best.header.names());
  require(best.found > 0, "none of the first ", kMostLinesToHeader,
          " lines is a header with the column ", excerpt(best.lacking), suggestion,
          "; for a file without a header, the data's key 'columns' names them, and the key "
          "'delimiter' tells an unusual one");
  fail(best.header.description(), " has no column ", excerpt(best.lacking), suggestion);
}

}  // namespace

CsvHeader::CsvHeader(CsvDialect file_dialect, ColumnNames names, int64_t header_line)
    : dialect(std::move(file_dialect)), line(header_line), names_(std::move(names)) {
  for (size_t i = 0; i < names_.size(); ++i) {
    by_name_.emplace(folded(names_[i]), i);
    initials_[initial_of(names_[i])] = true;
    double number = 0;
    has_words_ = has_words_ || (!names_[i].empty() && !parse_number(names_[i], number));
  }
}

std::string CsvHeader::description() const {
  if (line < 0) return "the table";
  return line > 0 ? concat("the header on line ", line) : "the data's key 'columns'";
}

bool CsvHeader::has(std::string_view name) const { return by_name_.contains(folded(name)); }

size_t CsvHeader::position_of(const std::string& name) const {
  std::vector<size_t> alike;
  std::vector<size_t> same;
  for (auto [entry, end] = by_name_.equal_range(folded(name)); entry != end; ++entry) {
    (names_[entry->second] == name ? same : alike).push_back(entry->second);
  }
  const std::vector<size_t>& found = same.empty() ? alike : same;
  if (found.empty())
    fail(description(), " has no column ", excerpt(name), host::suggestion(name, names_));
  if (found.size() > 1) fail(description(), " has the column ", excerpt(name), " twice");
  return found.front();
}

CsvHeader::Likeness CsvHeader::likeness_of(Cells cells) const {
  if (line == 0 || !has_words_) return Likeness::none;
  cells = cells.first(names_.size());
  // Nearly every row ends here.
  for (const std::string_view cell : cells) {
    if (!initials_[initial_of(trimmed(cell))]) return Likeness::none;
  }
  if (!has(trimmed(cells.front()))) return Likeness::none;
  ColumnNames theirs;
  ColumnNames ours;
  for (const std::string_view cell : cells) theirs.push_back(folded(trimmed(cell)));
  std::ranges::transform(names_, std::back_inserter(ours), folded);
  if (theirs == ours) return Likeness::same_order;
  std::ranges::sort(theirs);
  std::ranges::sort(ours);
  return theirs == ours ? Likeness::other_order : Likeness::none;
}

CsvHeader find_csv_header(Cursor& cursor, const ColumnNames& wanted,
                          const std::vector<CsvDialect>& dialects) {
  HeaderScanner scanner(cursor, wanted);
  require(scanner.has_text_at(0), "the file is empty");
  Candidate best;
  std::vector<SkippedLine> skipped;
  for (int64_t line = 1;; cursor.skip(scanner.line_size(0, line++))) {
    if (line > kMostLinesToHeader || !scanner.has_text_at(0)) refuse_as_header(best);
    for (const CsvDialect& dialect : dialects) {
      Candidate candidate = scanner.candidate_at(0, line, dialect);
      skipped.push_back(skipped_line(candidate));
      if (candidate.beats(best)) best = std::move(candidate);
    }
    if (best.is_whole()) break;
  }
  for (;;) {
    // A line of one cell has not told the delimiter.
    const std::vector tried = best.width() > 1 ? std::vector{best.header.dialect} : dialects;
    Candidate lower = scanner.next_filled(best.end, best.header.next_line, tried);
    if (!is_title_of(best, lower, wanted)) break;
    best = std::move(lower);
    skipped.push_back(skipped_line(best));
  }
  cursor.skip(best.end);
  note_rows_above(best.header, skipped);
  return std::move(best.header);
}

CsvHeader given_csv_header(Cursor& cursor, const ColumnNames& names, const ColumnNames& wanted,
                           const ColumnNames& optional, const CsvDialect& dialect) {
  CsvHeader all(dialect, names, 0);
  Candidate first = HeaderScanner(cursor, wanted).next_filled(0, 1, {&dialect, 1});
  if (all.has_words() && first.is_whole()) {
    cursor.skip(first.end);
    first.header.skipped_lines.emplace_back(Omission::repeated_header, first.header.line);
    return std::move(first.header);
  }
  std::vector<bool> is_optional(names.size());
  for (const std::string& name : optional) is_optional[all.position_of(name)] = true;
  ColumnNames fewer;
  for (size_t i = 0; i < names.size(); ++i) {
    if (!is_optional[i]) fewer.push_back(names[i]);
  }
  if (first.cells != fewer.size()) return all;
  return {dialect, std::move(fewer), 0};
}

}  // namespace opdock::train
