// From the rows of a table to examples.
#pragma once

#include "train/formats/csv_reader.hpp"
#include "train/formats/table.hpp"

namespace opdock::train {

// Throws if a column of the layout cannot be read. The format must outlive it.
std::unique_ptr<Source> table_source(Format& format, std::string name,
                                     std::shared_ptr<const TableFile> table, CsvLayout layout);

}  // namespace opdock::train
