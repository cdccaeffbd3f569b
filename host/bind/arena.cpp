#include "host/bind/arena.hpp"

#include <numeric>

#include "host/devices/device.hpp"

namespace opdock::host {

Arena::Arena(const Graph& graph, const Sharing& sharing, const Schedule& schedule,
             Allocator& allocator, std::span<Value* const> values)
    : schedule_(schedule), allocator_(allocator), policy_(graph.options.arena) {
  const Device* device = allocator.device();
  if (policy_ == ArenaPolicy::none || (device != nullptr && device->is_emulated())) return;
  if (device != nullptr) alignment_ = static_cast<int64_t>(device->properties().offset_alignment);
  // Regions are numbered in the order of their first writers.
  for (const Region& region : sharing.regions) {
    const GraphValue& first = graph.values[region.first];
    if (first.device != device || first.source != nullptr || region.stored != kNone ||
        !first.type.has_fixed_size() || (region.is_observed && graph.options.separate_fetches)) {
      continue;
    }
    ranges_.push_back({&region, 0, region.is_observed || !graph.options.reuse_memory});
    members_.push_back({&first.type, values[region.first]});
  }
  measure();
  assign_blocks();
  if (!is_too_large()) return;
  ranges_.clear();
  members_.clear();
  assignment_ = {};
}

void Arena::measure() {
  for (size_t i = 0; i < ranges_.size(); ++i)
    ranges_[i].size = dim_product(ceil_div(members_[i].type->byte_size(), alignment_), alignment_);
}

void Arena::assign_blocks() {
  assignment_ = policy_ == ArenaPolicy::optimal ? assign_optimally(ranges_, schedule_)
                                                : assign_greedily(ranges_, schedule_);
  offsets_.resize(assignment_.block_sizes.size());
}

bool Arena::is_too_large() const {
  const Device* device = allocator_.device();
  return device != nullptr && size() > largest_buffer_of(*device);
}

bool Arena::bind() {
  if (members_.empty()) return true;
  measure();
  std::vector<int64_t>& blocks = assignment_.block_sizes;
  std::ranges::fill(blocks, 0);
  for (size_t i = 0; i < ranges_.size(); ++i) {
    int64_t& block = blocks[assignment_.block_of[i]];
    block = std::max(block, ranges_[i].size);
  }
  // Blocks that were assigned for small sizes may suit large ones badly.
  if (buffer_.data() != nullptr && size() > buffer_.capacity()) assign_blocks();
  if (buffer_.data() == nullptr || size() > buffer_.capacity()) {
    if (is_too_large()) return false;
    allocator_.discard(std::move(buffer_));
    buffer_ = allocator_.allocate(size());
  }
  std::exclusive_scan(blocks.begin(), blocks.end(), offsets_.begin(), int64_t{0});
  for (size_t i = 0; i < members_.size(); ++i) {
    members_[i].value->describe(*members_[i].type, allocator_.device());
    members_[i].value->borrow(buffer_.location() + offsets_[assignment_.block_of[i]]);
  }
  return true;
}

}  // namespace opdock::host
