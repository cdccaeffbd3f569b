#include "python/native/cells.hpp"

#include "python/native/values.hpp"

namespace opdock::python {
namespace {

bool is_plain_list(nb::handle value) {
  return PyList_Check(value.ptr()) || PyTuple_Check(value.ptr());
}

// False if it is none of Python's own scalars.
bool add_plain(nb::handle value, train::TableColumn& column) {
  PyObject* object = value.ptr();
  features::NumberText buffer;
  if (PyUnicode_Check(object)) {
    Py_ssize_t size = 0;
    const char* text = PyUnicode_AsUTF8AndSize(object, &size);
    if (text == nullptr) throw nb::python_error();
    column.add({text, static_cast<size_t>(size)});
  } else if (value.is_none()) {
    column.add("");
  } else if (PyFloat_Check(object)) {
    const double number = PyFloat_AS_DOUBLE(object);
    column.add_number(features::number_text(DType::float64, &number, 0, buffer));
  } else if (PyBool_Check(object)) {
    column.add(object == Py_True ? "true" : "false");
  } else if (PyLong_Check(object)) {
    int overflow = 0;
    const int64_t number = PyLong_AsLongLongAndOverflow(object, &overflow);
    overflow == 0 ? column.add(features::number_text(DType::int64, &number, 0, buffer))
                  : column.add(nb::str(value).c_str());
  } else if (std::string_view(Py_TYPE(object)->tp_name) == "SpelledNumber") {
    column.add_number(nb::str(value).c_str());
  } else if (PyBytes_Check(object)) {
    column.add({PyBytes_AS_STRING(object), static_cast<size_t>(PyBytes_GET_SIZE(object))});
  } else {
    return false;
  }
  return true;
}

nb::object plain_cell(nb::handle value) { return from_package("_tables", "plain")(value); }

void refuse_value(nb::handle value, train::TableColumn& column) {
  column.refusal = concat("holds a ", type_name_of(value), "; convert it to numbers or text");
}

// Returns whether it is a list.
bool add_cell(nb::object cell, train::TableColumn& column) {
  if (add_plain(cell, column)) return false;
  if (!is_plain_list(cell)) cell = plain_cell(cell);
  if (!is_plain_list(cell)) {
    if (!add_plain(cell, column)) refuse_value(cell, column);
    return false;
  }
  for (const nb::handle item : cell) {
    if (!add_plain(item, column) && !add_plain(plain_cell(item), column))
      refuse_value(item, column);
  }
  return true;
}

}  // namespace

bool is_scalar(nb::handle value) {
  return PyUnicode_Check(value.ptr()) || PyFloat_Check(value.ptr()) || PyLong_Check(value.ptr()) ||
         PyBytes_Check(value.ptr()) || value.is_none() ||
         (!is_plain_list(value) && !nb::hasattr(value, "__len__"));
}

void read_cells(size_t rows, host::FunctionRef<nb::object(size_t row)> cell_at,
                train::TableColumn& column) {
  bool has_lists = false;
  for (size_t row = 0; row < rows && column.refusal.empty(); ++row) {
    const size_t before = column.ends.size();
    const bool is_list = add_cell(cell_at(row), column);
    has_lists = has_lists || is_list;
    column.sizes.push_back(is_list ? static_cast<int32_t>(column.ends.size() - before) : -1);
  }
  if (!has_lists) column.sizes.clear();
}

void read_cells(nb::handle cells, train::TableColumn& column) {
  std::optional<Array> array = Array::view(cells);
  nb::object plain = nb::borrow(cells);
  if (!is_plain_list(cells) && (!array || array->type().shape.rank() != 1)) {
    plain = from_package("_tables", "cells")(cells, column.name);
    array = Array::view(plain);
  }
  if (!array)
    return read_cells(
        nb::len(plain), [&](size_t row) { return plain[row]; }, column);
  column.dtype = array->type().dtype;
  column.bytes.assign(reinterpret_cast<const char*>(array->memory().data()),
                      array->memory().size());
}

void read_arrow_table(nb::handle table, char decimal_mark,
                      host::FunctionRef<bool(const std::string&)> is_wanted,
                      host::FunctionRef<void(std::span<const train::TableColumn>)> take) {
  constexpr int64_t kMostRows = 1 << 14;
  const nb::object capsule = table.attr("__arrow_c_stream__")();
  void* stream = PyCapsule_GetPointer(capsule.ptr(), "arrow_array_stream");
  if (stream == nullptr) throw nb::python_error();
  const WithoutGil released;
  train::read_arrow_stream(*static_cast<train::ArrowArrayStream*>(stream), kMostRows, decimal_mark,
                           is_wanted, take);
}

}  // namespace opdock::python
