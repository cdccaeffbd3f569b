#include "train/formats/csv_reader.hpp"

#include <algorithm>

namespace opdock::train {
namespace {

class CsvReader final : public TextReader {
 public:
  CsvReader(Format& format, const std::string& path, Cursor cursor, Pass pass, NumberParser numbers,
            const CsvLayout& layout)
      : TextReader(format, path, std::move(cursor), layout.header.next_line, pass,
                   std::move(numbers)),
        layout_(layout),
        header_(layout.header),
        width_(header_.names().size()),
        splitter_(header_.dialect) {
    for (const auto& [kind, line] : header_.skipped_lines) omit(kind, line);
  }

 private:
  Record split(std::string_view text, bool is_complete) override {
    const Record record = splitter_.split(text, is_complete);
    if (record.lines > 1 && !header_.dialect.quotes && splitter_.joins_rows(width_)) {
      require(!header_.dialect.has_stray_quotes() && !holds_rows(splitter_.cells()),
              "quotes join this line and the next ", record.lines - 1,
              " into one record, though they look like rows; give the data's key 'quotes' as "
              "false if quotes are mere text, or as true if they enclose cells");
      if (width_ > 1) omit(Omission::quoted_rows);
    }
    return record;
  }

  // In prose a space follows a comma, and between cells none does.
  bool holds_rows(Cells cells) const {
    const std::string& delimiter = header_.dialect.delimiter;
    return std::ranges::any_of(cells, [&](std::string_view cell) {
      return cell.find_first_of("\r\n") != cell.npos && cell.find(delimiter) != cell.npos &&
             cell.find(delimiter + " ") == cell.npos;
    });
  }

  bool parse(Examples& examples) override {
    const Cells cells = splitter_.cells();
    if (are_blank(cells)) return parse_blank(examples);
    if (!have_width(cells, width_)) refuse_width(cells.size());
    if (repeats_header(cells)) {
      omit(Omission::repeated_header);
      return false;
    }

    const Positions* current = nullptr;
    const auto cells_at = [&](const Positions& positions) -> Cells {
      current = &positions;
      if (positions.size() == 1) return cells.subspan(positions.front(), 1);
      chosen_.resize(positions.size());
      for (size_t i = 0; i < positions.size(); ++i) chosen_[i] = cells[positions[i]];
      return chosen_;
    };
    try {
      if (reads_labels()) encode_label(cells_at(layout_.labels), examples);
      for (size_t i = 0; i < layout_.features.size(); ++i) {
        encode_feature(i, cells_at(layout_.features[i]), examples);
      }
    } catch (const Error& error) {
      fail(column_at((*current)[parsing().cell]), ": ", error.what());
    }
    return true;
  }

  // Predictions must line up with the rows, so there even an empty one counts.
  bool parse_blank(Examples& examples) {
    const bool has_cells = splitter_.cells().size() > 1 || splitter_.has_quoted_cell();
    if (!is_predicting()) {
      if (has_cells) omit(Omission::empty_row);
      return false;
    }
    if (!has_cells && width_ > 1) {
      omit(Omission::blank_line);
      return false;
    }
    bool has_values = true;
    for (size_t i = 0; i < layout_.features.size(); ++i) {
      const bool takes_empty_cells = format().inputs[i].encoder->takes_empty_cells();
      chosen_.assign(layout_.features[i].size(), takes_empty_cells ? "" : "0");
      encode_feature(i, chosen_, examples);
      has_values = has_values && takes_empty_cells;
    }
    if (!has_values) {
      examples.placeholders.push_back(examples.size() - 1);
      omit(Omission::unpredicted_row);
    }
    return true;
  }

  // Files that were joined do.
  bool repeats_header(Cells cells) const {
    const CsvHeader::Likeness likeness = header_.likeness_of(cells);
    if (likeness == CsvHeader::Likeness::none) return false;
    if (likeness == CsvHeader::Likeness::other_order) {
      fail("the line names the columns in another order than ", header_.description(),
           "; a file has one header");
    }
    // In a lone column of text, the column's name is also a text to predict for.
    return width_ > 1 || !is_predicting() ||
           format().inputs.front().encoder->feature().layout == Layout::dense;
  }

  [[noreturn]] void refuse_width(size_t count) const {
    const char* advice = "";
    if (count > width_) {
      advice = "; a cell that holds the delimiter needs quotes";
    } else if (splitter_.has_quoted_cell()) {
      advice =
          "; quotes make one cell of what they enclose, unless the data's key 'quotes' is false";
    } else if (count == 1 && header_.line == 0) {
      advice = "; the data's key 'delimiter' tells what stands between cells";
    }
    fail("the line has ", count, count == 1 ? " cell" : " cells", ", but ", header_.description(),
         " has ", width_, advice);
  }

  std::string column_at(size_t position) const {
    return "column " + excerpt(header_.names()[position]);
  }
  std::string describe(size_t input) const override {
    return column_at(layout_.features[input].front());
  }

  const CsvLayout& layout_;
  const CsvHeader& header_;
  size_t width_;
  CsvSplitter splitter_;
  std::vector<std::string_view> chosen_;
};

}  // namespace

std::unique_ptr<Reader> csv_reader(Format& format, const std::string& path, Cursor cursor,
                                   Pass pass, const CsvLayout& layout) {
  const char usual_mark = layout.header.dialect.delimiter == ";" ? ',' : '.';
  return std::make_unique<CsvReader>(format, path, std::move(cursor), pass,
                                     NumberParser(layout.decimal, usual_mark), layout);
}

}  // namespace opdock::train
