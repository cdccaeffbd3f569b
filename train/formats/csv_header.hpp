// The names of a CSV file's columns: from its header, or from the job.
#pragma once

#include "train/formats/csv_records.hpp"

namespace opdock::train {

class CsvHeader {
 public:
  CsvHeader() = default;
  // A `header_line` of 0 is for names that the job gives, and one of -1 for a table's.
  CsvHeader(CsvDialect file_dialect, ColumnNames names, int64_t header_line);

  const ColumnNames& names() const { return names_; }
  // Such as "the header on line 3".
  std::string description() const;
  // In any letter case.
  bool has(std::string_view name) const;
  // The column of that name, or else of that name in another letter case. Throws unless there is
  // just one.
  size_t position_of(const std::string& name) const;
  // Numbers as names, such as pandas writes for an array, cannot be told from a row.
  bool has_words() const { return has_words_; }

  enum class Likeness { none, same_order, other_order };
  // Whether a row of the right width holds the names again, in any letter case.
  Likeness likeness_of(Cells cells) const;

  CsvDialect dialect;
  int64_t line = 0;
  int64_t next_line = 1;
  std::vector<std::pair<Omission, int64_t>> skipped_lines;  // that may have been meant as rows

 private:
  ColumnNames names_;
  std::unordered_multimap<std::string, size_t> by_name_;  // in lower case
  std::array<bool, 256> initials_{};  // a quick way to tell most cells from the names
  bool has_words_ = false;
};

// The record with all those columns, among the file's first lines. It moves the cursor past it.
// Of the dialects, it takes the first that gives the header the most columns.
CsvHeader find_csv_header(Cursor& cursor, const ColumnNames& wanted,
                          const std::vector<CsvDialect>& dialects);

// For a file that needs no header, as the job has named its columns. Those in `optional` may all be
// absent. A first line that has all `wanted` columns is a header all the same.
CsvHeader given_csv_header(Cursor& cursor, const ColumnNames& names, const ColumnNames& wanted,
                           const ColumnNames& optional, const CsvDialect& dialect);

}  // namespace opdock::train
