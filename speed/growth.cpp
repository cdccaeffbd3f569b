#include "speed/growth.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace opdock::speed {
namespace {

using conformance::Case;
using conformance::DimensionGroup;

constexpr size_t kMostGroupsInPairs = 12;

bool overlap(const std::vector<DimensionGroup>& groups) {
  std::set<DimensionGroup::value_type> seen;
  return std::ranges::any_of(groups, [&](const DimensionGroup& group) {
    return std::ranges::any_of(group, [&](const auto& dim) { return !seen.insert(dim).second; });
  });
}

}  // namespace

Growth::Growth(host::Allocator& memory, const Case& sample,
               host::FunctionRef<bool(const Case&)> works)
    : memory_(memory), sample_(sample) {
  Groups candidates = conformance::dimension_groups(sample);
  std::erase_if(candidates, [&](const DimensionGroup& group) { return size_of(group) == 1; });
  const auto try_to_add = [&](const Groups& more) {
    Groups groups = groups_;
    groups.insert(groups.end(), more.begin(), more.end());
    if (!overlap(groups) && works(grown(groups, 2))) groups_ = std::move(groups);
  };
  for (const DimensionGroup& group : candidates) try_to_add({group});
  // Some grow only together, such as lengths and the rows that they count.
  candidates.resize(std::min(candidates.size(), kMostGroupsInPairs));
  for (size_t second = 0; second < candidates.size(); ++second) {
    for (size_t first = 0; first < second; ++first)
      try_to_add({candidates[first], candidates[second]});
  }
}

int64_t Growth::size_of(const DimensionGroup& group) const {
  return sample_.inputs[group.front().first].value.shape()[group.front().second];
}

int64_t Growth::factor_for(int64_t elements) const {
  if (groups_.empty()) return 1;
  auto factor = static_cast<double>(elements);
  for (size_t input = 0; input < sample_.inputs.size(); ++input) {
    int64_t axes = 0;
    for (const DimensionGroup& group : groups_)
      axes += std::ranges::count(group, input, &DimensionGroup::value_type::first);
    if (axes == 0) continue;
    const int64_t count = std::max<int64_t>(sample_.inputs[input].value.shape().count(), 1);
    const double room = static_cast<double>(elements) / static_cast<double>(count);
    factor = std::min(factor, std::pow(room, 1 / static_cast<double>(axes)) + 1e-9);
  }
  return std::max<int64_t>(static_cast<int64_t>(factor), 1);
}

Case Growth::grown(const Groups& groups, int64_t factor) const {
  Case c = conformance::resized(memory_, sample_, {}, 0);
  for (const DimensionGroup& group : groups)
    c = conformance::resized(memory_, c, group, size_of(group) * factor);
  return c;
}

}  // namespace opdock::speed
