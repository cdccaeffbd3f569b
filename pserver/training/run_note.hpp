// What the worker group that initialises the servers leaves there for all others.
#pragma once

#include <string>

#include "pserver/protocol/turn_set.hpp"

namespace opdock::pserver {

struct RunNote {
  int64_t first_step = 0;  // the initial weights include all earlier batches
  int64_t stride = 1;      // the worker groups at that time
  std::string recipe;      // see Roster

  std::string text() const;
  static RunNote from(std::string_view text);

  // Each group's turns are consecutive, so their set stays small while one group lags.
  uint64_t turn_of(int64_t step) const;
  // The first step from that one on whose turn is not in the set.
  int64_t next_lacking(const TurnSet& turns, int64_t step) const;
};

}  // namespace opdock::pserver
