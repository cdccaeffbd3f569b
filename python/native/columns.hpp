// The raw columns of a model, from whatever a program holds them in.
#pragma once

#include "host/model/model.hpp"
#include "python/native/cells.hpp"

namespace opdock::python {

// The model has a front, and must outlive it.
class ColumnFinder {
 public:
  // Unless it `needs_all`, a column may be absent, and the run tells whether that matters.
  ColumnFinder(const host::Model& model, bool needs_all);

  // Whether the data is raw columns, and not the model's inputs themselves.
  bool is_raw(nb::handle data) const;
  // One for each of the front's columns. An absent one has no name.
  void read(nb::handle data, std::vector<train::TableColumn>& columns) const;

 private:
  bool is_raw_mapping(nb::handle mapping) const;
  // Null if it has no such key, in any letter case.
  nb::object find(nb::handle mapping, size_t column) const;
  void read_mapping(nb::handle mapping, std::vector<train::TableColumn>& columns) const;
  void read_records(nb::handle records, std::vector<train::TableColumn>& columns) const;
  void read_arrow(nb::handle table, std::vector<train::TableColumn>& columns) const;

  const std::vector<host::ColumnPort>& ports_;
  char decimal_mark_;
  bool needs_all_;
  bool takes_lone_value_;
  std::vector<nb::object> column_keys_;
  std::vector<nb::object> input_keys_;
  std::vector<nb::object> other_input_keys_;  // those that name no column
};

}  // namespace opdock::python
