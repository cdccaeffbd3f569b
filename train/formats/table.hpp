// Tables that a program holds, such as a DataFrame.
#pragma once

#include <map>

#include "host/model/front.hpp"
#include "train/data/data_file.hpp"
#include "train/data/examples.hpp"

namespace opdock::train {

// Some rows of one column: strings or numbers, and perhaps in lists.
struct TableColumn {
  std::string name;
  DType dtype = DType::none;  // none for strings
  std::string bytes;
  std::vector<int64_t> ends;   // of each string
  std::vector<int32_t> sizes;  // of each list, or -1 for a lone value; none if all are such
  std::string refusal;         // why it cannot be read, which matters only if it is needed
  char decimal_mark = '.';     // which its strings are read with, so numbers are spelled with it

  void add(std::string_view text) { ends.push_back(std::ssize(bytes.append(text))); }
  // As text with a decimal point.
  void add_number(std::string_view text);
  // Adds later rows. Where their dtypes differ, all become strings.
  void append(const TableColumn& other);
  int64_t count() const {
    return dtype == DType::none ? std::ssize(ends) : std::ssize(bytes) / size_of(dtype);
  }
  int64_t rows() const { return sizes.empty() ? count() : std::ssize(sizes); }
  std::string_view text(int64_t position, NumberText& buffer) const;
  // Throws if it has been refused.
  host::ColumnView view() const;
  // Keeps its memory.
  void clear();
};

// A table's rows, kept in a temporary file so that they can be read often and in any order.
class TableFile {
 public:
  // A row is its size, and then each cell as its size and its text, or as this mark with the
  // number of its items, and then those. The numbers are uint32.
  static constexpr uint32_t kListMark = 1U << 31U;

  explicit TableFile(char decimal_mark) : decimal_mark_(decimal_mark) {}

  char decimal_mark() const { return decimal_mark_; }
  // Every batch has the same columns, in any order.
  void append(std::span<const TableColumn> batch);

  const std::vector<std::string>& names() const { return names_; }
  int64_t rows() const { return rows_; }
  const DataFile& file() const { return file_; }
  // Throws if that column has been refused.
  void require_readable(size_t position) const;

 private:
  std::vector<const TableColumn*> in_order(std::span<const TableColumn> batch);

  char decimal_mark_;
  std::vector<std::string> names_;
  std::map<size_t, std::string> refusals_;
  int64_t rows_ = 0;
  DataFile file_;
};

}  // namespace opdock::train
