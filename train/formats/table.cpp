#include "train/formats/table.hpp"

#include "host/core/text.hpp"
#include "train/formats/text_reader.hpp"

namespace opdock::train {
namespace {

void append_word(std::string& bytes, size_t number) {
  const auto word = static_cast<uint32_t>(number);
  bytes.append(reinterpret_cast<const char*>(&word), sizeof word);
}

// `next` is the position of the row's first value, and moves past its last.
void append_cell(std::string& bytes, const TableColumn& column, int64_t row, int64_t& next) {
  if (!column.refusal.empty()) return append_word(bytes, 0);
  const bool is_list = !column.sizes.empty() && column.sizes[row] >= 0;
  const int64_t count = is_list ? column.sizes[row] : 1;
  if (is_list) append_word(bytes, TableFile::kListMark | count);
  NumberText buffer;
  for (const int64_t end = next + count; next < end; ++next) {
    const std::string_view text = column.text(next, buffer);
    append_word(bytes, text.size());
    bytes += text;
  }
}

}  // namespace

std::string_view TableColumn::text(int64_t position, NumberText& buffer) const {
  if (dtype != DType::none) {
    const std::string_view number = number_text(dtype, bytes.data(), position, buffer);
    if (decimal_mark != '.')
      std::replace(buffer.begin(), buffer.begin() + number.size(), '.', decimal_mark);
    return number;
  }
  return {bytes.data() + (position == 0 ? 0 : ends[position - 1]), bytes.data() + ends[position]};
}

void TableColumn::add_number(std::string_view text) {
  add(text);
  std::replace(bytes.end() - std::ssize(text), bytes.end(), '.', decimal_mark);
}

void TableColumn::append(const TableColumn& other) {
  if (!other.refusal.empty()) refusal = other.refusal;
  sizes.insert(sizes.end(), other.sizes.begin(), other.sizes.end());
  if (count() == 0) dtype = other.dtype;
  if (dtype == other.dtype) {
    for (const int64_t end : other.ends) ends.push_back(std::ssize(bytes) + end);
    bytes += other.bytes;
    return;
  }
  NumberText buffer;
  if (dtype != DType::none) {
    TableColumn numbers;
    std::swap(numbers.dtype, dtype);
    std::swap(numbers.bytes, bytes);
    for (int64_t i = 0; i < numbers.count(); ++i) add_number(numbers.text(i, buffer));
  }
  for (int64_t i = 0; i < other.count(); ++i) add(other.text(i, buffer));
}

host::ColumnView TableColumn::view() const {
  if (!refusal.empty()) fail("the column ", excerpt(name), " ", refusal);
  return {dtype, bytes, ends, sizes};
}

void TableColumn::clear() {
  dtype = DType::none;
  bytes.clear();
  ends.clear();
  sizes.clear();
  refusal.clear();
}

std::vector<const TableColumn*> TableFile::in_order(std::span<const TableColumn> batch) {
  std::multimap<std::string_view, const TableColumn*> by_name;
  std::vector<std::string> given;
  for (const TableColumn& column : batch) {
    by_name.emplace(column.name, &column);
    given.push_back(column.name);
  }
  if (names_.empty()) names_ = given;
  std::vector<const TableColumn*> columns;
  for (const std::string& name : names_) {
    const auto found = by_name.lower_bound(name);
    if (given.size() != names_.size() || found == by_name.end() || found->first != name) {
      fail("the batch from row ", rows_, " on has the columns ", host::joined(given),
           ", but the first has ", host::joined(names_));
    }
    columns.push_back(by_name.extract(found).mapped());
  }
  return columns;
}

void TableFile::append(std::span<const TableColumn> batch) {
  constexpr size_t kBufferBytes = 1 << 20;
  const std::vector<const TableColumn*> columns = in_order(batch);
  const TableColumn* first = nullptr;
  for (size_t i = 0; i < columns.size(); ++i) {
    if (!columns[i]->refusal.empty()) {
      refusals_.emplace(i, columns[i]->refusal);
      continue;
    }
    if (first == nullptr) first = columns[i];
    require(columns[i]->rows() == first->rows(), "the column '", first->name, "' has ",
            first->rows(), " rows, but '", columns[i]->name, "' has ", columns[i]->rows());
  }
  std::vector<int64_t> next(columns.size());
  std::string bytes;
  std::string cells;
  for (int64_t row = 0; first != nullptr && row < first->rows(); ++row, ++rows_) {
    cells.clear();
    for (size_t i = 0; i < columns.size(); ++i) append_cell(cells, *columns[i], row, next[i]);
    if (std::ssize(cells) > kLongestRecord)
      fail("row ", rows_, " is longer than the limit of ", host::byte_size_text(kLongestRecord));
    append_word(bytes, cells.size());
    bytes += cells;
    if (bytes.size() < kBufferBytes) continue;
    file_.append(bytes);
    bytes.clear();
  }
  file_.append(bytes);
}

void TableFile::require_readable(size_t position) const {
  const auto refusal = refusals_.find(position);
  if (refusal != refusals_.end())
    fail("the column ", excerpt(names_[position]), " ", refusal->second);
}

}  // namespace opdock::train
