// How far the suite goes with a case. A plugin with few operators can afford more for each.
#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>

namespace opdock::conformance {

struct Effort {
  bool varies = false;                    // values, addresses, attributes and dimensions of 1
  bool grows = false;                     // to large sizes
  std::chrono::milliseconds race_time{};  // for each search for a race
  int64_t elements = 0;                   // to which inputs grow
  int64_t most_elements = 0;              // or to this, while a loop has few pieces
  double run_seconds = 0;                 // of a run, after which they grow no further
  size_t groups = 0;                      // of dimensions that grow
  bool is_nan_recorded = false;           // some case of the operator says what it does with NaN
};

// The processor time that a call takes, which does not depend on what else the machine does.
template <class Body>
double seconds_of(const Body& body) {
  const std::clock_t start = std::clock();
  body();
  return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

}  // namespace opdock::conformance
