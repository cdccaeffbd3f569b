#include "host/compile/streams.hpp"

#include <algorithm>

#include "host/devices/device.hpp"

namespace opdock::host {
namespace {

constexpr size_t kMostStreams = 4;

// In a simple net a node follows the last one that touched the memory of any device that it does.
std::vector<size_t> previous_users(const Graph& graph, size_t index,
                                   std::map<const Device*, size_t>& last_user) {
  const GraphNode& node = graph.nodes[index];
  std::vector<size_t> earlier;
  const auto touch = [&](const Device* device) {
    if (device == nullptr) return;
    const size_t previous =
        std::exchange(last_user.try_emplace(device, index).first->second, index);
    if (previous != index) earlier.push_back(previous);
  };
  if (node.device == nullptr) return earlier;
  touch(node.device);
  for (const ValueId id : node.inputs) touch(graph.values[id].device);
  return earlier;
}

// Leaves the latest node for each device and lane, as a lane's work on a device is in order.
void keep_latest(std::vector<size_t>& nodes, const Graph& graph, const Schedule& schedule) {
  const auto track = [&](size_t node) {
    return std::pair(schedule.lane(node), graph.nodes[node].device);
  };
  std::ranges::sort(nodes, std::greater(),
                    [&](size_t node) { return std::pair(track(node), node); });
  nodes.erase(std::ranges::unique(nodes, {}, track).begin(), nodes.end());
}

}  // namespace

std::vector<StreamChoice> choose_streams(const Graph& graph, const Schedule& schedule) {
  std::vector<StreamChoice> choices(graph.nodes.size());
  // For each node, the device work before or in it that a successor may still have to wait for. The
  // CPU waits for none of it, and one kind of device cannot wait for another, so they pass it on.
  std::vector<std::vector<size_t>> pending(graph.nodes.size());
  std::map<const Device*, size_t> last_user;
  std::map<const Device*, std::map<size_t, size_t>> stream_of_lane;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Device* device = graph.nodes[index].device;
    std::vector<size_t>& work = pending[index];
    for (const size_t earlier : schedule.is_parallel() ? schedule.predecessors(index)
                                                       : previous_users(graph, index, last_user)) {
      work.insert(work.end(), pending[earlier].begin(), pending[earlier].end());
    }
    keep_latest(work, graph, schedule);
    if (device == nullptr) continue;

    std::map<size_t, size_t>& lanes = stream_of_lane[device];
    StreamChoice& choice = choices[index];
    const size_t most =
        (device->properties().flags & OPD_DEVICE_ONE_WRITER) != 0 ? 1 : kMostStreams;
    choice.stream = lanes.emplace(schedule.lane(index), lanes.size() % most).first->second;
    std::erase_if(work, [&](size_t earlier) {
      const Device* other = graph.nodes[earlier].device;
      if (&other->kind() != &device->kind()) return false;
      if (other != device || choices[earlier].stream != choice.stream) {
        choice.waits.push_back(earlier);
        choices[earlier].is_awaited = true;
      }
      return true;
    });
    work.push_back(index);
  }
  return choices;
}

}  // namespace opdock::host
