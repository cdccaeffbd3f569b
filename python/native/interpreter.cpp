#include "python/native/interpreter.hpp"

#include <cxxabi.h>
#include <pthread.h>
#include <unistd.h>

#include <thread>

namespace opdock::python {
namespace {

uint64_t forks = 0;
unsigned long main_thread = 0;
// These two are never released.
nb::handle get_signal_handler;
nb::handle default_handler;

PyOS_sighandler_t pythons_handler = SIG_ERR;
struct sigaction replaced_action;
bool has_left_handler = false;
int64_t checked_at = 0;
std::atomic<host::Session*> running_session;
std::atomic<int> active_handlers;

// Outside a run it does just what Python's own does, so it can stay, which saves a system call.
void on_interrupt(int signal) {
  // Python must know of the signal by the time that the run fails.
  PyErr_SetInterruptEx(signal);
  ++active_handlers;
  if (host::Session* session = running_session) session->cancel();
  --active_handlers;
}

}  // namespace

WithoutGil::~WithoutGil() {
  try {
    PyEval_RestoreThread(state_);
  } catch (const abi::__forced_unwind&) {
    // An exiting interpreter ends its daemon threads so. Unwinding would release Python objects.
    while (true) pause();
  }
}

void check_signals() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

CancelOnInterrupt::CancelOnInterrupt(host::Session& session, bool is_brief) {
  if (PyThread_get_thread_ident() != main_thread || !get_signal_handler(SIGINT).is(default_handler))
    return;
  running_session = &session;
  is_armed_ = true;
  const int64_t now = coarse_time();
  if (std::exchange(checked_at, now) == now && is_brief && has_left_handler) return;
  struct sigaction action {};
  action.sa_handler = on_interrupt;
  action.sa_flags = SA_ONSTACK;
  sigaction(SIGINT, &action, &replaced_action);
  has_left_handler =
      replaced_action.sa_handler == on_interrupt || replaced_action.sa_handler == pythons_handler;
}

CancelOnInterrupt::~CancelOnInterrupt() {
  if (!is_armed_) return;
  if (!has_left_handler) sigaction(SIGINT, &replaced_action, nullptr);
  running_session = nullptr;
  // The signal may have gone to another thread.
  while (active_handlers > 0) std::this_thread::yield();
}

int64_t coarse_time() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

uint64_t fork_count() { return forks; }

void watch_process() {
  // signal.getsignal wraps this one, and takes longer than a small operator.
  const nb::module_ signals = nb::module_::import_("_signal");
  get_signal_handler = nb::object(signals.attr("getsignal")).release();
  default_handler = nb::object(signals.attr("default_int_handler")).release();
  const nb::object thread = nb::module_::import_("threading").attr("main_thread")();
  main_thread = nb::cast<decltype(main_thread)>(thread.attr("ident"));
  if (get_signal_handler(SIGINT).is(default_handler)) pythons_handler = PyOS_getsig(SIGINT);
  pthread_atfork(nullptr, nullptr, [] {
    ++forks;
    main_thread = PyThread_get_thread_ident();
  });
}

}  // namespace opdock::python
