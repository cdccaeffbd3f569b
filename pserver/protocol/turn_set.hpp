// A turn is a number that a trainer gives to one batch of its job. Each slice keeps the set of the
// turns that it has taken, so that none counts twice and a lost one is noticed.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace opdock::pserver {

// It is small as long as its numbers lie in few ranges.
class TurnSet {
 public:
  TurnSet() = default;
  // Refuses what bounds() cannot have given.
  explicit TurnSet(std::span<const uint64_t> bounds);
  static TurnSet all();

  // The first number of each range and one past its last, ascending.
  const std::vector<uint64_t>& bounds() const { return bounds_; }
  // The least number from this one on that it lacks.
  uint64_t next_absent(uint64_t turn) const;
  bool has(uint64_t turn) const { return next_absent(turn) != turn; }

  void add(uint64_t turn) { assign(turn, turn + 1, true); }
  void add(const TurnSet& other);
  void intersect(const TurnSet& other);

 private:
  void assign(uint64_t first, uint64_t end, bool is_member);

  std::vector<uint64_t> bounds_;
};

}  // namespace opdock::pserver
