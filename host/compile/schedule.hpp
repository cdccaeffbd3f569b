// The order that an executor guarantees between nodes.
#pragma once

#include <vector>

#include "host/compile/sharing.hpp"

namespace opdock::host {

// Nodes are dealt into lanes, each of which runs in order. For the first few lanes, every node
// knows how far each has come before it starts. That answers `precedes` at once, and exactly for
// nets that are no wider than those lanes; beyond them it errs towards "no".
class Schedule {
 public:
  // One node after another.
  explicit Schedule(size_t node_count) : lanes_(node_count, 0) {}
  // Only what data, in-place writes, control inputs and side effects require.
  Schedule(const Graph& graph, const Sharing& sharing);

  bool is_parallel() const { return !predecessors_.empty(); }
  const std::vector<size_t>& predecessors(size_t node) const { return predecessors_[node]; }
  size_t lane(size_t node) const { return lanes_[node]; }
  size_t lane_count() const { return lane_count_; }

  // Whether `earlier` is certain to have ended before `later` starts.
  bool precedes(size_t earlier, size_t later) const;

 private:
  static constexpr size_t kTrackedLanes = 32;
  void assign_lanes();

  std::vector<std::vector<size_t>> predecessors_;
  std::vector<size_t> lanes_;
  size_t lane_count_ = 1;
  std::vector<uint32_t> progress_;  // by node and lane: one more than the lane's last ended node
};

}  // namespace opdock::host
