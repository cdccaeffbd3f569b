// What every file of the module needs: nanobind, and text as Python sees it.
#pragma once

#include <nanobind/nanobind.h>

#include <string>

// In place of nanobind's own, which refuses what is not UTF-8. Old nets have names in any encoding,
// and such bytes make the round trip as surrogates, as they do in file names.
template <>
struct nanobind::detail::type_caster<std::string> {
  NB_TYPE_CASTER(std::string, const_name("str"))

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (PyUnicode_Check(source.ptr()) == 0) return false;
    const object encoded =
        steal(PyUnicode_AsEncodedString(source.ptr(), "utf-8", "surrogateescape"));
    if (!encoded.is_valid()) return PyErr_Clear(), false;
    value.assign(PyBytes_AsString(encoded.ptr()), PyBytes_Size(encoded.ptr()));
    return true;
  }

  static handle from_cpp(const std::string& text, rv_policy /*policy*/,
                         cleanup_list* /*cleanup*/) noexcept {
    return PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape");
  }
};

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "opdock/error.hpp"

namespace opdock::python {

namespace nb = nanobind;
using nb::literals::operator""_a;
using Names = std::vector<std::string>;

// A name from one of the package's Python files, such as ("_values", "lower").
nb::object from_package(const char* module, const char* name);

// Raises the built-in exception `type`.
[[noreturn]] void raise(PyObject* type, const std::string& message);

bool is_mapping(nb::handle object);
std::string type_name_of(nb::handle object);
// These raise TypeError, naming `what`.
std::string text_of(nb::handle object, std::string_view what);
// One name, or several.
Names names_in(nb::handle object, std::string_view what);
// Takes str, bytes and os.PathLike.
std::string path_of(nb::handle object);

void bind_runtime(nb::module_& module);
void bind_values(nb::module_& module);
void bind_nets(nb::module_& module);
void bind_operators(nb::module_& module);
void bind_sessions(nb::module_& module);
void bind_models(nb::module_& module);
void bind_openmp(nb::module_& module);
void bind_training(nb::module_& module);
void bind_tuners(nb::module_& module);

}  // namespace opdock::python
