#include "train/formats/table_reader.hpp"

#include "host/core/text.hpp"

namespace opdock::train {
namespace {

uint32_t take_word(std::string_view& bytes) {
  uint32_t word = 0;
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&word), sizeof word));
  return word;
}

class TableReader final : public EncodingReader {
 public:
  TableReader(Format& format, const std::string& name, const TableFile& table,
              const CsvLayout& layout, Pass pass)
      : EncodingReader(format, pass, NumberParser(layout.decimal)),
        name_(name),
        layout_(layout),
        cursor_(table.file()) {}

  bool read(Examples& examples) override {
    examples.features.resize(format().inputs.size());
    if (!cursor_.load(sizeof(uint32_t))) {
      if (parsing().pass != Pass::apply)
        host::located([&] { return name_; }, [&] { parsing().numbers.require_certainty(); });
      return false;
    }
    split_row();
    parsing().numbers.set_line(parsing().line);
    try {
      if (reads_labels()) encode_label(cells_at(layout_.labels), examples);
      for (size_t i = 0; i < layout_.features.size(); ++i) {
        const Positions& positions = layout_.features[i];
        const Cell& first = cells_[positions.front()];
        const bool are_items = first.is_list && format().inputs[i].encoder->takes_lists();
        current_ = &positions;
        encode_feature(
            i, are_items ? Cells(texts_).subspan(first.start, first.count) : cells_at(positions),
            examples, are_items);
      }
    } catch (const Error& error) {
      fail(name_, ": row ", parsing().line, ": ", column_at((*current_)[parsing().cell]), ": ",
           error.what());
    }
    ++parsing().line;
    return true;
  }

  Place place() const override { return {cursor_.offset(), parsing().line}; }
  void seek(Place first, Place end) override {
    cursor_.seek(first.offset, end.offset);
    parsing().line = first.line;
  }
  double take_read_seconds() override { return cursor_.take_seconds(); }
  std::vector<std::string> warnings() const override {
    return parsing().omissions.warnings(
        name_, "in row", [&](size_t input) { return column_at(layout_.features[input].front()); });
  }

 private:
  struct Cell {
    size_t start;  // among the texts
    size_t count;
    bool is_list;
  };

  void split_row() {
    std::string_view row = cursor_.rest();
    const uint32_t size = take_word(row);
    require(cursor_.load(sizeof size + size), "the temporary file of ", name_, " is cut short");
    row = cursor_.rest().substr(sizeof size, size);
    cursor_.skip(sizeof size + size);
    cells_.clear();
    texts_.clear();
    while (!row.empty()) {
      const uint32_t head = take_word(row);
      const bool is_list = head >= TableFile::kListMark;
      const Cell& cell = cells_.emplace_back(
          Cell{texts_.size(), is_list ? head - TableFile::kListMark : 1, is_list});
      for (size_t i = 0; i < cell.count; ++i) {
        const uint32_t bytes = is_list ? take_word(row) : head;
        row.remove_prefix(texts_.emplace_back(row.substr(0, bytes)).size());
      }
    }
  }

  Cells cells_at(const Positions& positions) {
    current_ = &positions;
    chosen_.clear();
    for (const size_t position : positions) {
      parsing().cell = chosen_.size();
      require(!cells_[position].is_list,
              "it holds lists, which only an id_list or a category_list takes");
      chosen_.push_back(texts_[cells_[position].start]);
    }
    return chosen_;
  }

  std::string column_at(size_t position) const {
    return "column " + excerpt(layout_.header.names()[position]);
  }

  const std::string& name_;
  const CsvLayout& layout_;
  Cursor cursor_;
  std::vector<Cell> cells_;
  std::vector<std::string_view> texts_;
  std::vector<std::string_view> chosen_;
  const Positions* current_ = nullptr;
};

class TableSource final : public Source {
 public:
  TableSource(Format& format, std::string name, std::shared_ptr<const TableFile> table,
              CsvLayout layout)
      : format_(format),
        name_(std::move(name)),
        table_(std::move(table)),
        layout_(std::move(layout)) {}

  std::string name() const override { return name_; }
  std::unique_ptr<Reader> reader(Pass pass) override {
    return std::make_unique<TableReader>(format_, name_, *table_, layout_, pass);
  }

 private:
  Format& format_;
  std::string name_;
  std::shared_ptr<const TableFile> table_;
  CsvLayout layout_;
};

}  // namespace

std::unique_ptr<Source> table_source(Format& format, std::string name,
                                     std::shared_ptr<const TableFile> table, CsvLayout layout) {
  for (const size_t position : layout.labels) table->require_readable(position);
  for (const Positions& feature : layout.features) {
    for (const size_t position : feature) table->require_readable(position);
  }
  return std::make_unique<TableSource>(format, std::move(name), std::move(table),
                                       std::move(layout));
}

}  // namespace opdock::train
