// opdock._native. The stub beside the package's Python files has its types.
#include "python/native/binding.hpp"

namespace opdock::python {
namespace {

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const char* type = error.status() == OPD_OUT_OF_MEMORY ? "OutOfMemoryError" : "Error";
    PyErr_SetObject(from_package("_errors", type).ptr(), nb::cast(std::string(error.what())).ptr());
  }
}

}  // namespace
}  // namespace opdock::python

NB_MODULE(_native, module) {
  using namespace opdock::python;
  // What daemon threads and other modules still hold at exit is no leak of this one.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_error);
  module.attr("version") = OPDOCK_VERSION;
  bind_runtime(module);
  bind_values(module);
  bind_nets(module);
  bind_operators(module);
  bind_sessions(module);
  bind_models(module);
  bind_openmp(module);
  bind_training(module);
  bind_tuners(module);
}
