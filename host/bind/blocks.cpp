#include "host/bind/blocks.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace opdock::host {
namespace {

// A range takes the smallest free block that holds it, or else enlarges the largest one. It leaves
// a far larger block alone, or one small result that lives long could hold it.
class Greedy {
 public:
  Greedy(std::span<const LiveRange> ranges, const Schedule& schedule)
      : ranges_(ranges), schedule_(schedule) {}

  Assignment run() {
    std::multimap<size_t, size_t> in_use;  // blocks by their last user
    for (const LiveRange& range : ranges_) {
      for (; !in_use.empty() && in_use.begin()->first < range.region->users.front();
           in_use.erase(in_use.begin())) {
        // Among blocks of one size the last one freed comes first, as it is the likeliest to be
        // cached.
        const size_t block = in_use.begin()->second;
        free_.emplace(std::pair(result_.block_sizes[block], --recency_), block);
      }
      result_.block_of.push_back(take(range));
      if (!range.is_permanent) in_use.emplace(range.region->users.back(), result_.block_of.back());
    }
    return std::move(result_);
  }

 private:
  static constexpr int64_t kMostSlack = 4;

  size_t take(const LiveRange& range) {
    const auto large_enough = free_.lower_bound({range.size, 0});
    auto found = first_idle(large_enough, free_.end(), range);
    if (found != free_.end() && found->first.first / kMostSlack > range.size) found = free_.end();
    if (found == free_.end()) {
      const auto smaller = first_idle(std::reverse_iterator(large_enough), free_.rend(), range);
      if (smaller != free_.rend()) found = std::prev(smaller.base());
    }
    if (found == free_.end()) {
      last_ranges_.push_back(&range);
      result_.block_sizes.push_back(range.size);
      return last_ranges_.size() - 1;
    }
    const size_t block = found->second;
    free_.erase(found);
    last_ranges_[block] = &range;
    result_.block_sizes[block] = std::max(result_.block_sizes[block], range.size);
    return block;
  }

  // Looks at a bounded number of blocks, so that planning stays near-linear.
  template <class Iterator>
  Iterator first_idle(Iterator candidate, const Iterator& end, const LiveRange& range) const {
    constexpr int kMostTried = 16;
    for (int tried = 0; candidate != end && tried < kMostTried; ++candidate, ++tried) {
      if (can_follow(*last_ranges_[candidate->second], range, schedule_)) return candidate;
    }
    return end;
  }

  std::span<const LiveRange> ranges_;
  const Schedule& schedule_;
  Assignment result_;
  std::vector<const LiveRange*> last_ranges_;          // by block
  std::map<std::pair<int64_t, size_t>, size_t> free_;  // by size and recency
  size_t recency_ = kNone;
};

class Optimal {
 public:
  Optimal(std::span<const LiveRange> ranges, const Schedule& schedule)
      : ranges_(ranges), schedule_(schedule) {}

  Assignment run() {
    std::vector<State> states(1);
    for (size_t range = 0; range < ranges_.size(); ++range) states = advance(states, range);
    Assignment result{std::vector<size_t>(ranges_.size())};
    for (size_t range = ranges_.size(), at = states.front().choice; range-- > 0;
         at = choices_[at].previous) {
      const size_t block = result.block_of[range] = choices_[at].block;
      result.block_sizes.resize(std::max(result.block_sizes.size(), block + 1));
      result.block_sizes[block] = std::max(result.block_sizes[block], ranges_[range].size);
    }
    return result;
  }

 private:
  struct Block {
    int64_t size;
    size_t range;  // kNone once any later range may have it
    size_t number;
    auto key() const { return std::pair(size, range); }
  };
  // All that the future depends on: the blocks that can be used again, sorted.
  struct State {
    std::vector<Block> blocks;
    int64_t total = 0;
    size_t block_count = 0;
    size_t choice = kNone;
  };
  struct Choice {
    size_t block;
    size_t previous;
  };
  struct Move {
    const State* from;
    size_t position;  // past the end: a new block
    int64_t total;
  };

  std::vector<State> advance(std::vector<State>& states, size_t index) {
    const LiveRange& range = ranges_[index];
    std::vector<Move> moves;
    for (State& state : states) {
      for (size_t i = 0; i < state.blocks.size(); ++i) {
        Block& block = state.blocks[i];
        if (block.range != kNone && !can_follow(ranges_[block.range], range, schedule_)) continue;
        if (!schedule_.is_parallel()) block.range = kNone;
        if (i > 0 && state.blocks[i - 1].key() == block.key()) continue;
        moves.push_back(
            {&state, i, dim_sum(state.total, std::max<int64_t>(range.size - block.size, 0))});
      }
      moves.push_back({&state, state.blocks.size(), dim_sum(state.total, range.size)});
    }
    std::ranges::stable_sort(moves, {}, &Move::total);

    std::vector<State> next;
    std::set<std::vector<std::pair<int64_t, size_t>>> seen;
    for (const Move& move : moves) {
      State state = *move.from;
      if (move.position == state.blocks.size())
        state.blocks.push_back({0, kNone, state.block_count++});
      const Block taken = state.blocks[move.position];
      state.blocks.erase(state.blocks.begin() + static_cast<ptrdiff_t>(move.position));
      if (!range.is_permanent)
        state.blocks.push_back({std::max(taken.size, range.size), index, taken.number});
      std::ranges::sort(state.blocks, {}, &Block::key);
      // Forgetting a block only wastes it, and bounds the work for a very wide net.
      constexpr size_t kMostBlocks = 32;
      if (state.blocks.size() > kMostBlocks) state.blocks.erase(state.blocks.begin());
      std::vector<std::pair<int64_t, size_t>> key(state.blocks.size());
      std::ranges::transform(state.blocks, key.begin(), &Block::key);
      if (!seen.insert(std::move(key)).second) continue;
      state.total = move.total;
      choices_.push_back({taken.number, std::exchange(state.choice, choices_.size())});
      next.push_back(std::move(state));
      if (next.size() == kMostOptimalStates) break;
    }
    return next;
  }

  std::span<const LiveRange> ranges_;
  const Schedule& schedule_;
  std::vector<Choice> choices_;
};

}  // namespace

int64_t Assignment::total() const {
  int64_t total = 0;
  for (const int64_t size : block_sizes) total = dim_sum(total, size);
  return total;
}

bool can_follow(const LiveRange& earlier, const LiveRange& later, const Schedule& schedule) {
  constexpr size_t kMostUsers = 256;
  const std::vector<size_t>& users = earlier.region->users;
  const size_t writer = later.region->users.front();
  if (earlier.is_permanent || users.back() >= writer) return false;
  return !schedule.is_parallel() ||
         (users.size() <= kMostUsers &&
          std::ranges::all_of(users, [&](size_t user) { return schedule.precedes(user, writer); }));
}

Assignment assign_greedily(std::span<const LiveRange> ranges, const Schedule& schedule) {
  return Greedy(ranges, schedule).run();
}

Assignment assign_optimally(std::span<const LiveRange> ranges, const Schedule& schedule) {
  Assignment greedy = assign_greedily(ranges, schedule);
  if (ranges.size() > kMostOptimalRanges) return greedy;
  Assignment optimal = Optimal(ranges, schedule).run();
  return optimal.total() < greedy.total() ? optimal : greedy;
}

}  // namespace opdock::host
