// From the rows of a CSV file to examples.
#pragma once

#include "train/formats/csv_header.hpp"

namespace opdock::train {

using Positions = std::vector<size_t>;

// Where one file has the columns.
struct CsvLayout {
  CsvHeader header;
  std::vector<Positions> features;
  Positions labels;  // and then the weight, if there is one
  char decimal = 0;
};

// The cursor is at the first row. The format and the layout must outlive the reader.
std::unique_ptr<Reader> csv_reader(Format& format, const std::string& path, Cursor cursor,
                                   Pass pass, const CsvLayout& layout);

}  // namespace opdock::train
