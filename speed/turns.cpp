#include "speed/turns.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace opdock::speed {
namespace {

constexpr int kWarmUpRuns = 5;           // a device graph is recorded in the third or fourth
constexpr double kLongRun = 0.05;        // seconds, from which on one run is warm-up enough
constexpr double kShortestTurn = 0.001;  // seconds, beside which the clock and a cold cache vanish
constexpr int64_t kMostRunsInTurn = 1 << 20;
constexpr size_t kLeastRounds = 7;
// Where the buffers happen to lie can make as much of a difference, in every round alike.
constexpr double kLeastDifference = 1.05;

class Side {
 public:
  explicit Side(const Timer& timer) : timer_(timer) {
    if (timer_(1) >= kLongRun) return;
    const double runs = kShortestTurn / std::max(timer_(kWarmUpRuns), 1e-9);
    runs_ = std::clamp<int64_t>(std::llround(runs), 1, kMostRunsInTurn);
  }

  // Returns the seconds that it took.
  double take_turn() {
    samples_.push_back(std::max(timer_(runs_), 1e-12));
    return samples_.back() * static_cast<double>(runs_);
  }
  const std::vector<double>& samples() const { return samples_; }

 private:
  const Timer& timer_;
  int64_t runs_ = 1;
  std::vector<double> samples_;
};

Spread spread_of(std::vector<double> samples) {
  std::ranges::sort(samples);
  const auto quantile = [&](double share) {
    const double position = share * static_cast<double>(samples.size() - 1);
    const auto below = static_cast<size_t>(position);
    return std::lerp(samples[below], samples[std::min(below + 1, samples.size() - 1)],
                     position - static_cast<double>(below));
  };
  return {quantile(0.1), quantile(0.5), quantile(0.9)};
}

}  // namespace

Timing time_in_turns(const Timer& mine, const Timer& baseline, double seconds) {
  std::vector<Side> sides{Side(mine)};
  if (baseline) sides.emplace_back(baseline);
  size_t rounds = 0;
  for (double spent = 0; rounds < kLeastRounds || spent < seconds; ++rounds) {
    // Each goes first in every other round.
    for (size_t turn = 0; turn < sides.size(); ++turn)
      spent += sides[(rounds + turn) % sides.size()].take_turn();
  }
  Timing timing{.seconds = spread_of(sides.front().samples()),
                .rounds = static_cast<int64_t>(rounds)};
  if (!baseline) return timing;
  std::vector<double> ratios(rounds);
  std::ranges::transform(sides.back().samples(), sides.front().samples(), ratios.begin(),
                         std::divides());
  timing.baseline_seconds = spread_of(sides.back().samples());
  timing.speedup = spread_of(std::move(ratios));
  return timing;
}

const char* verdict_on(const Spread& speedup) {
  if (speedup.low > 1 && speedup.median >= kLeastDifference) return "faster";
  return speedup.high < 1 && speedup.median <= 1 / kLeastDifference ? "slower" : "unclear";
}

}  // namespace opdock::speed
