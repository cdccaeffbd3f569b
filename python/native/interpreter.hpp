// Leaving the interpreter for a while, and being called back to it by Ctrl-C.
#pragma once

#include <csignal>

#include "host/run/session.hpp"
#include "python/native/binding.hpp"

namespace opdock::python {

class WithoutGil {
 public:
  WithoutGil() : state_(PyEval_SaveThread()) {}
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  PyThreadState* state_;
};

// Runs Python's signal handlers, and throws what they raise.
void check_signals();

// While it lives, Ctrl-C also cancels the session's run. That is so only where Python would raise
// KeyboardInterrupt: on the main thread, with the default handler. It is made with the GIL.
class CancelOnInterrupt {
 public:
  // Making sure of the signal's handler takes longer than a small operator. So a run that is
  // expected to be brief trusts in the one that another run has left a moment ago.
  CancelOnInterrupt(host::Session& session, bool is_brief);
  CancelOnInterrupt(const CancelOnInterrupt&) = delete;
  CancelOnInterrupt& operator=(const CancelOnInterrupt&) = delete;
  ~CancelOnInterrupt();

 private:
  bool is_armed_ = false;
};

// A clock that is quick to read, and ticks every few milliseconds.
int64_t coarse_time();

// How many forks lie between the process that imported the module and this one.
uint64_t fork_count();
// Once, at import.
void watch_process();

}  // namespace opdock::python
