// Timing two things in turns, so that a change in the machine's speed hits both alike.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

namespace opdock::speed {

// Gives the seconds that one of so many runs takes.
using Timer = std::function<double(int64_t runs)>;

// The median of some samples, and the range of their middle 80%.
struct Spread {
  double low = 0;
  double median = 0;
  double high = 0;
};

struct Timing {
  Spread seconds;
  std::optional<Spread> baseline_seconds;
  std::optional<Spread> speedup;  // the baseline's time over the other's, in each round
  int64_t rounds = 0;
};

// Warms both up, and then takes about `seconds`, or the least number of rounds if that is longer.
// The baseline may be empty.
Timing time_in_turns(const Timer& mine, const Timer& baseline, double seconds);

// "faster", "slower", or "unclear" if the rounds disagree or the difference is small.
const char* verdict_on(const Spread& speedup);

}  // namespace opdock::speed
