#include "conformance/surroundings.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __SSE__
#include <xmmintrin.h>
#endif

#include <bit>
#include <clocale>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <limits>
#include <locale>

#include "host/core/text.hpp"

namespace opdock::conformance {
namespace {

using Aspects = std::map<std::string, std::string>;

// By what arithmetic does, as each processor keeps its mode elsewhere.
void add_arithmetic(Aspects& aspects) {
  aspects["the floating-point exceptions that trap"] = concat(fegetexcept());
  if (fegetexcept() != 0) return;
  volatile float least = std::numeric_limits<float>::min();
  volatile float subnormal = std::numeric_limits<float>::denorm_min();
  volatile float one = 1;
  volatile float most_of_a_step = 0x1.8p-24F;
  volatile float halved = least / 2;
  aspects["the flushing of subnormal results"] =
      std::bit_cast<uint32_t>(+halved) == 0 ? "on" : "off";
  aspects["the flushing of subnormal operands"] = subnormal > 0 ? "off" : "on";
  const bool rises = one + most_of_a_step > 1;
  const bool falls = -one - most_of_a_step < -1;
  aspects["the rounding mode"] =
      rises ? (falls ? "to nearest" : "upward") : (falls ? "downward" : "toward zero");
}

// The position and the state of rand(), of which the process has one.
std::string random_state() {
  static char spare[8];
  char* current = initstate(1, spare, sizeof spare);
  const std::string first_words(current, 8);
  setstate(current);
  return concat(std::hash<std::string>()(first_words));
}

void add_process(Aspects& aspects) {
  std::error_code ignored;
  aspects["the current directory"] = std::filesystem::current_path(ignored);
  aspects["the locale"] = std::setlocale(LC_ALL, nullptr);
  aspects["the C++ locale"] = std::locale().name();
  aspects["the thread's locale"] =
      uselocale(nullptr) == LC_GLOBAL_LOCALE ? "the global one" : "its own";
  aspects["the format of std::cout"] =
      concat(static_cast<int>(std::cout.flags()), "/", std::cout.precision());
  aspects["the state of rand()"] = random_state();
  aspects["the priority"] = concat(getpriority(PRIO_PROCESS, 0));
  const mode_t mask = umask(0);
  umask(mask);
  aspects["the umask"] = concat(mask);
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  aspects["the number of cores that the thread may use"] = concat(CPU_COUNT(&cores));
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    // A hash, as a report must not show what the environment holds.
    aspects[concat("the environment variable ", text.substr(0, text.find('=')))] =
        concat("#", std::hash<std::string_view>()(text) % 10000);
  }
  sigset_t blocked{};
  pthread_sigmask(SIG_SETMASK, nullptr, &blocked);
  for (int number = 1; number <= SIGSYS; ++number) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    aspects[concat("the handling of signal ", number)] =
        concat(reinterpret_cast<uintptr_t>(action.sa_handler),
               sigismember(&blocked, number) == 1 ? ", blocked" : "");
  }
}

Aspects observe(Surroundings::Scope scope) {
  Aspects aspects;
  add_arithmetic(aspects);
  if (scope == Surroundings::process) add_process(aspects);
  return aspects;
}

int64_t entries_in(const char* folder) {
  std::error_code ignored;
  return std::distance(std::filesystem::directory_iterator(folder, ignored), {});
}

}  // namespace

Surroundings::Surroundings(Scope scope) : scope_(scope), aspects_(observe(scope)) {
  std::fegetenv(&floating_point_);
}

std::string Surroundings::take_changes() {
  Aspects now = observe(scope_);
  std::fesetenv(&floating_point_);
  for (const auto& entry : aspects_) now.try_emplace(entry.first, "nothing");
  for (const auto& [aspect, value] : now) {
    const std::string& before = aspects_.try_emplace(aspect, "nothing").first->second;
    if (value != before) return concat("it has changed ", aspect, " from ", before, " to ", value);
  }
  return "";
}

UnusualMode::UnusualMode() {
  std::fegetenv(&saved_);
  std::fesetround(FE_TOWARDZERO);
#ifdef __SSE__
  constexpr unsigned kFlushBoth = 0x8040;
  _mm_setcsr(_mm_getcsr() | kFlushBoth);
#endif
}

Handles count_handles() { return {entries_in("/proc/self/fd"), entries_in("/proc/self/task")}; }

}  // namespace opdock::conformance
