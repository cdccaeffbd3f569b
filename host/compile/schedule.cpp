#include "host/compile/schedule.hpp"

#include <algorithm>

namespace opdock::host {

Schedule::Schedule(const Graph& graph, const Sharing& sharing)
    : predecessors_(sharing.overwritten_after) {
  // A write after a write, or after a read, needs no edge unless both use the same memory.
  const std::vector<size_t> writers = graph.writers();
  size_t last_side_effect = kNone;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const GraphNode& node = graph.nodes[index];
    std::vector<size_t>& earlier = predecessors_[index];
    for (const ValueId id : node.inputs) earlier.push_back(writers[id]);
    for (const ValueId id : node.control_inputs) earlier.push_back(writers[id]);
    if (node.has_side_effect()) earlier.push_back(std::exchange(last_side_effect, index));
    std::erase(earlier, kNone);
    std::ranges::sort(earlier);
    earlier.erase(std::unique(earlier.begin(), earlier.end()), earlier.end());
  }
  assign_lanes();
}

void Schedule::assign_lanes() {
  std::vector<size_t> tails;  // each lane's last node
  progress_.resize(predecessors_.size() * kTrackedLanes);
  for (size_t node = 0; node < predecessors_.size(); ++node) {
    uint32_t* progress = &progress_[node * kTrackedLanes];
    size_t lane = kNone;
    for (const size_t earlier : predecessors_[node]) {
      for (size_t i = 0; i < kTrackedLanes; ++i) {
        progress[i] = std::max(progress[i], progress_[earlier * kTrackedLanes + i]);
      }
      const size_t its_lane = lanes_[earlier];
      if (its_lane < kTrackedLanes) {
        progress[its_lane] = std::max(progress[its_lane], static_cast<uint32_t>(earlier + 1));
      }
      if (tails[its_lane] == earlier) lane = std::min(lane, its_lane);
    }
    for (size_t i = 0; i < std::min(tails.size(), kTrackedLanes) && i < lane; ++i) {
      if (progress[i] > tails[i]) lane = i;
    }
    if (lane == kNone) {
      lane = tails.size();
      tails.emplace_back();
    }
    tails[lane] = node;
    lanes_.push_back(lane);
  }
  lane_count_ = std::max<size_t>(tails.size(), 1);
}

bool Schedule::precedes(size_t earlier, size_t later) const {
  const size_t lane = lanes_[earlier];
  if (lane == lanes_[later]) return earlier < later;
  return lane < kTrackedLanes && progress_[later * kTrackedLanes + lane] > earlier;
}

}  // namespace opdock::host
