// Assigning regions to blocks of an arena. Regions in one block must never be in use together.
#pragma once

#include "host/compile/schedule.hpp"

namespace opdock::host {

// A region that needs a block. Lists of them are in the order of their first users.
struct LiveRange {
  const Region* region;
  int64_t size;
  bool is_permanent;  // nothing may take its block after it
};

struct Assignment {
  std::vector<size_t> block_of;  // by range
  std::vector<int64_t> block_sizes;

  int64_t total() const;
};

// Whether all users of `earlier` have ended before `later` is first written. It errs towards "no".
bool can_follow(const LiveRange& earlier, const LiveRange& later, const Schedule& schedule);

Assignment assign_greedily(std::span<const LiveRange> ranges, const Schedule& schedule);

inline constexpr size_t kMostOptimalRanges = 2000;
inline constexpr size_t kMostOptimalStates = 512;

// By dynamic programming over the states of the blocks after each range. It is the smallest
// assignment unless there are more states than the limit; then the most promising ones are kept.
Assignment assign_optimally(std::span<const LiveRange> ranges, const Schedule& schedule);

}  // namespace opdock::host
