// What a plugin shares with the program around it, and must leave as it found it.
#pragma once

#include <cfenv>
#include <cstdint>
#include <map>
#include <string>

namespace opdock::conformance {

class Surroundings {
 public:
  // Drivers and MPI change much of the process, so for those only the floating-point mode counts.
  enum Scope { arithmetic, process };

  explicit Surroundings(Scope scope);

  // "it has changed the rounding mode from ... to ...", or nothing. It puts the floating-point mode
  // back.
  std::string take_changes();

 private:
  Scope scope_;
  std::fenv_t floating_point_{};
  std::map<std::string, std::string> aspects_;
};

// Puts this thread into a floating-point mode that is not the default, for its own life.
class UnusualMode {
 public:
  UnusualMode();
  UnusualMode(const UnusualMode&) = delete;
  UnusualMode& operator=(const UnusualMode&) = delete;
  ~UnusualMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

struct Handles {
  int64_t files;
  int64_t threads;
};
Handles count_handles();

}  // namespace opdock::conformance
