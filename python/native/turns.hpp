// A lock for threads that hold the GIL.
#pragma once

#include <mutex>

#include "python/native/interpreter.hpp"

namespace opdock::python {

// It waits without the GIL, and stops waiting for a signal.
inline std::unique_lock<std::recursive_timed_mutex> take_turn(std::recursive_timed_mutex& mutex) {
  std::unique_lock lock(mutex, std::try_to_lock);
  while (!lock) {
    check_signals();
    const WithoutGil released;
    std::ignore = lock.try_lock_for(std::chrono::milliseconds(20));
  }
  return lock;
}

}  // namespace opdock::python
