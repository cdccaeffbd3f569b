// Runs operators on the OpenMP threads of a library such as PyTorch. Those spin for milliseconds
// after each of its operators, and would keep the host's own threads from the cores.
#include <dlfcn.h>

#include "host/threads/lent_threads.hpp"
#include "python/native/interpreter.hpp"

namespace opdock::python {
namespace {

class OpenMpThreads {
 public:
  // Those of a library that is loaded. LLVM's and Intel's runtimes have GCC's entry points too.
  explicit OpenMpThreads(nb::handle library) {
    void* handle = dlopen(path_of(library).c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (handle == nullptr) return;
    parallel_ = reinterpret_cast<decltype(parallel_)>(dlsym(handle, "GOMP_parallel"));
    number_ = reinterpret_cast<decltype(number_)>(dlsym(handle, "omp_get_thread_num"));
    dlclose(handle);
  }

  nb::object call(unsigned threads, nb::handle function, const nb::tuple& arguments,
                  const nb::dict& keywords) const {
    const auto run = [&](int size, host::FunctionRef<void(int)> member) {
      threads > 1 ? run_team(threads, size, member) : member(0);
    };
    std::optional<host::LentThreads> lent;
    // GCC's runtime hangs in a child of fork.
    if (threads <= 1 || (parallel_ != nullptr && number_ != nullptr && fork_count() == 0))
      lent.emplace(run);
    PyObject* result = PyObject_Call(function.ptr(), arguments.ptr(), keywords.ptr());
    if (result == nullptr) throw nb::python_error();
    return nb::steal(result);
  }

 private:
  // All threads are asked for, since GCC's runtime ends those that a smaller team leaves out.
  void run_team(unsigned threads, int size, host::FunctionRef<void(int)> member) const {
    auto join = [&] {
      if (const int number = number_(); number < size) member(number);
    };
    parallel_([](void* work) { (*static_cast<decltype(join)*>(work))(); }, &join, threads, 0);
  }

  void (*parallel_)(void (*work)(void*), void* data, unsigned threads, unsigned flags) = nullptr;
  int (*number_)() = nullptr;
};

}  // namespace

void bind_openmp(nb::module_& module) {
  nb::class_<OpenMpThreads>(module, "OpenMpThreads")
      .def(nb::init<nb::handle>(), "library"_a)
      .def("call", &OpenMpThreads::call, "threads"_a, "function"_a, "arguments"_a, "keywords"_a,
           "Calls a function, whose operators then use this many of the library's threads.");
}

}  // namespace opdock::python
