#include "pserver/protocol/turn_set.hpp"

#include <algorithm>

#include "opdock/error.hpp"

namespace opdock::pserver {

TurnSet::TurnSet(std::span<const uint64_t> bounds) : bounds_(bounds.begin(), bounds.end()) {
  require(bounds_.size() % 2 == 0 &&
              std::ranges::adjacent_find(bounds_, std::greater_equal()) == bounds_.end(),
          "a set of turns is malformed");
}

TurnSet TurnSet::all() {
  TurnSet set;
  set.bounds_ = {0, UINT64_MAX};
  return set;
}

uint64_t TurnSet::next_absent(uint64_t turn) const {
  const auto bound = std::ranges::upper_bound(bounds_, turn);
  return (bound - bounds_.begin()) % 2 == 1 ? *bound : turn;
}

void TurnSet::assign(uint64_t first, uint64_t end, bool is_member) {
  if (first >= end) return;
  const auto from = std::ranges::lower_bound(bounds_, first);
  const auto to = std::ranges::upper_bound(bounds_, end);
  const bool was_member_before = (from - bounds_.begin()) % 2 == 1;
  const bool is_member_after = (to - bounds_.begin()) % 2 == 1;
  auto at = bounds_.erase(from, to);
  if (is_member_after != is_member) at = bounds_.insert(at, end);
  if (was_member_before != is_member) bounds_.insert(at, first);
}

void TurnSet::add(const TurnSet& other) {
  for (size_t i = 0; i < other.bounds_.size(); i += 2) {
    assign(other.bounds_[i], other.bounds_[i + 1], true);
  }
}

void TurnSet::intersect(const TurnSet& other) {
  uint64_t gap = 0;
  for (size_t i = 0; i < other.bounds_.size(); i += 2) {
    assign(gap, other.bounds_[i], false);
    gap = other.bounds_[i + 1];
  }
  assign(gap, UINT64_MAX, false);
}

}  // namespace opdock::pserver
