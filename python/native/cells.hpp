// From Python's values to a table's columns.
#pragma once

#include "python/native/binding.hpp"
#include "train/formats/arrow.hpp"

namespace opdock::python {

// A string, a number or None, and no sequence of them.
bool is_scalar(nb::handle value);

// These fill a cleared column, and give it a refusal where a value is of no use.
// A list, an array or a series, with a value or a list for each row.
void read_cells(nb::handle cells, train::TableColumn& column);
// The values of that many rows, one by one.
void read_cells(size_t rows, host::FunctionRef<nb::object(size_t row)> cell_at,
                train::TableColumn& column);

// Of an object with __arrow_c_stream__; see read_arrow_stream. `take` is called without the GIL.
void read_arrow_table(nb::handle table, char decimal_mark,
                      host::FunctionRef<bool(const std::string&)> is_wanted,
                      host::FunctionRef<void(std::span<const train::TableColumn>)> take);

}  // namespace opdock::python
