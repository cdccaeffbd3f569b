#include "python/native/columns.hpp"

#include "host/core/text.hpp"

namespace opdock::python {
namespace {

using Columns = std::vector<train::TableColumn>;

bool has_key(nb::handle mapping, nb::handle key) {
  const int found = PySequence_Contains(mapping.ptr(), key.ptr());
  if (found < 0) throw nb::python_error();
  return found == 1;
}

std::string folded_name(std::string_view name) {
  std::string buffer;
  return std::string(features::lower_case(features::trimmed(name), buffer));
}

bool is_frame(nb::handle data) { return nb::hasattr(data, "iloc") && nb::hasattr(data, "columns"); }

bool are_records(nb::handle data) {
  return (PyList_Check(data.ptr()) || PyTuple_Check(data.ptr())) && nb::len(data) > 0 &&
         is_mapping(data[0]);
}

bool is_arrow_table(nb::handle data) {
  // A series has the method too, but is one column.
  return nb::hasattr(data, "__arrow_c_stream__") && !nb::hasattr(data, "dtype") &&
         !nb::hasattr(data, "chunks");
}

}  // namespace

ColumnFinder::ColumnFinder(const host::Model& model, bool needs_all)
    : ports_(model.front().columns),
      decimal_mark_(std::ranges::any_of(ports_, &host::ColumnPort::has_decimal_comma) ? ',' : '.'),
      needs_all_(needs_all),
      takes_lone_value_(model.inputs().size() == 1
                            ? std::ranges::any_of(ports_, &host::ColumnPort::is_standardized)
                            : ports_.size() == 1) {
  for (const host::ColumnPort& port : ports_) column_keys_.push_back(nb::cast(port.name));
  for (const host::Port& port : model.inputs()) {
    input_keys_.push_back(nb::cast(port.name));
    if (std::ranges::count(ports_, port.name, &host::ColumnPort::name) == 0)
      other_input_keys_.push_back(input_keys_.back());
  }
}

bool ColumnFinder::is_raw(nb::handle data) const {
  if (PyDict_Check(data.ptr())) return is_raw_mapping(data);
  if (are_records(data) || is_frame(data) || is_arrow_table(data)) return true;
  return is_mapping(data) ? is_raw_mapping(data) : takes_lone_value_ && !data.is_none();
}

bool ColumnFinder::is_raw_mapping(nb::handle mapping) const {
  const auto has = [&](const nb::object& key) { return has_key(mapping, key); };
  if (!std::ranges::all_of(input_keys_, has))
    return std::ranges::none_of(other_input_keys_, has) || std::ranges::all_of(column_keys_, has);
  // Each input has a column's name, so it is dense: [N, 1], where the column is [N].
  return other_input_keys_.empty() &&
         nb::cast<int>(nb::module_::import_("numpy").attr("ndim")(mapping[input_keys_[0]])) < 2;
}

nb::object ColumnFinder::find(nb::handle mapping, size_t column) const {
  if (PyDict_CheckExact(mapping.ptr())) {
    if (PyObject* value = PyDict_GetItem(mapping.ptr(), column_keys_[column].ptr()))
      return nb::borrow(value);
  } else if (has_key(mapping, column_keys_[column])) {
    return mapping[column_keys_[column]];
  }
  const std::string wanted = folded_name(ports_[column].name);
  for (const nb::handle key : mapping) {
    if (folded_name(nb::cast<std::string>(nb::str(key))) == wanted) return mapping[key];
  }
  return {};
}

void ColumnFinder::read_mapping(nb::handle mapping, Columns& columns) const {
  std::vector<nb::object> values(ports_.size());
  bool is_record = false;
  for (size_t i = 0; i < ports_.size(); ++i) {
    values[i] = find(mapping, i);
    is_record = is_record || (values[i].is_valid() && is_scalar(values[i]));
  }
  for (size_t i = 0; i < ports_.size(); ++i) {
    if (!values[i].is_valid()) continue;
    columns[i].name = ports_[i].name;
    is_record ? read_cells(
                    1, [&](size_t) { return values[i]; }, columns[i])
              : read_cells(values[i], columns[i]);
  }
}

// A key that only some records have is an empty cell in the others.
void ColumnFinder::read_records(nb::handle records, Columns& columns) const {
  for (size_t i = 0; i < ports_.size(); ++i) {
    const auto cell_at = [&](size_t row) -> nb::object {
      const nb::object record = records[row];
      if (!PyDict_Check(record.ptr()) && !is_mapping(record))
        raise(PyExc_TypeError, concat("record ", row, " is a ", type_name_of(record)));
      nb::object value = find(record, i);
      if (!value.is_valid()) return nb::none();
      columns[i].name = ports_[i].name;
      return value;
    };
    read_cells(nb::len(records), cell_at, columns[i]);
  }
}

void ColumnFinder::read_arrow(nb::handle table, Columns& columns) const {
  std::multimap<std::string, size_t> wanted;
  for (size_t i = 0; i < ports_.size(); ++i) wanted.emplace(folded_name(ports_[i].name), i);
  const auto is_wanted = [&](const std::string& name) {
    return wanted.contains(folded_name(name));
  };
  read_arrow_table(table, decimal_mark_, is_wanted, [&](std::span<const train::TableColumn> batch) {
    std::vector<const train::TableColumn*> chosen(ports_.size());
    for (const train::TableColumn& part : batch) {
      for (auto [entry, end] = wanted.equal_range(folded_name(part.name)); entry != end; ++entry) {
        const train::TableColumn*& best = chosen[entry->second];
        require(best == nullptr || best->name != part.name, "the table has the column '", part.name,
                "' twice");
        if (best == nullptr || part.name == ports_[entry->second].name) best = &part;
      }
    }
    for (size_t i = 0; i < ports_.size(); ++i) {
      if (chosen[i] == nullptr) continue;
      columns[i].name = ports_[i].name;
      columns[i].append(*chosen[i]);
    }
  });
}

void ColumnFinder::read(nb::handle data, Columns& columns) const {
  columns.resize(ports_.size());
  for (train::TableColumn& column : columns) {
    column.clear();
    column.name.clear();
    column.decimal_mark = decimal_mark_;
  }
  if (are_records(data)) {
    read_records(data, columns);
  } else if (PyDict_Check(data.ptr()) || is_frame(data) || is_mapping(data)) {
    read_mapping(data, columns);
  } else if (is_arrow_table(data)) {
    read_arrow(data, columns);
  } else {
    read_mapping(from_package("_tables", "by_position")(data, column_keys_), columns);
  }
  Names absent;
  for (size_t i = 0; needs_all_ && i < ports_.size(); ++i) {
    if (columns[i].name.empty()) absent.push_back(ports_[i].name);
  }
  if (!absent.empty()) fail("the data lacks these of the model's columns: ", host::joined(absent));
}

}  // namespace opdock::python
