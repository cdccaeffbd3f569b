// A batch's lengths are few, so one launch checks and adds them up, where CUB would take four.
#include "segment/lengths.hpp"

#include "compute/tables.hpp"
#include "opdock/cuda/reduce.hpp"
#include "opdock/standard/segments.hpp"
#include "segment/search.hpp"

namespace opdock::cuda {
namespace {

constexpr int kPerThread = 8;
constexpr int64_t kTile = kPerThread * kBlockSize;
// Up to here, each block adds up the lengths before its tile by itself.
constexpr int64_t kMostTilesWithoutTotals = 8;

struct Lengths {
  IndexList list;
  int64_t entries;
  int64_t tiles;
  int64_t* totals;  // of each tile; null where there are few
  int64_t* offsets;

  // Bounded, so that sums neither fall nor overflow, and one that is too large stays so.
  __device__ int64_t bounded(int64_t at) const {
    const int64_t length = at < list.count ? list[at] : 0;
    return length < 0 ? 0 : Smaller()(length, entries + 1);
  }

  __device__ void check_sign(int64_t at, const Fault& negative) const {
    if (list[at] >= 0 || !negative.claim()) return;
    int64_t first = 0;
    while (list[first] >= 0) ++first;
    negative.describe(list[first], first);
  }

  // A negative length comes first, and its own thread reports it.
  __device__ void report_total(const Fault& wrong_total) const {
    int64_t total = 0;
    for (int64_t at = 0; at < list.count; ++at) {
      if (list[at] < 0) return;
      total += Smaller()(list[at], INT64_MAX - total);
    }
    if (wrong_total.claim()) wrong_total.describe(total, entries);
  }
};

// The sum of the values of the block's earlier threads.
__device__ int64_t sum_before_thread(int64_t value) {
  __shared__ int64_t of_warps[kWarpsPerBlock];
  int64_t sum = value;
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const int64_t earlier = __shfl_up_sync(kAllLanes, sum, distance);
    if (lane_index() >= distance) sum += earlier;
  }
  if (lane_index() == kWarpSize - 1) of_warps[warp_index()] = sum;
  __syncthreads();
  for (int warp = 0; warp < warp_index(); ++warp) sum += of_warps[warp];
  __syncthreads();
  return sum - value;
}

__global__ void total_tiles_kernel(const __grid_constant__ EachTable<Lengths> tables) {
  const Lengths& lengths = tables.own();
  for (const int64_t tile : block_range(lengths.totals != nullptr ? lengths.tiles : 0)) {
    int64_t total = 0;
    for (const int64_t at : thread_range(kTile)) total += lengths.bounded(tile * kTile + at);
    total = block_reduce(total);
    if (threadIdx.x == 0) lengths.totals[tile] = total;
  }
}

__global__ void offsets_kernel(const __grid_constant__ EachTable<Lengths> tables, Fault negative,
                               Fault wrong_total) {
  const Lengths& lengths = tables.own();
  const int64_t* totals = lengths.totals;
  for (const int64_t tile : block_range(lengths.tiles)) {
    int64_t offset = 0;
    for (const int64_t at : thread_range(totals != nullptr ? tile : tile * kTile)) {
      offset += totals != nullptr ? totals[at] : lengths.bounded(at);
    }
    if (tile > 0) offset = block_reduce(offset);
    const int64_t first = tile * kTile + int64_t{threadIdx.x} * kPerThread;
    int64_t own = 0;
    for (int i = 0; i < kPerThread; ++i) own += lengths.bounded(first + i);
    offset += sum_before_thread(own);
#pragma unroll 1
    for (int64_t at = first; at < first + kPerThread && at <= lengths.list.count; ++at) {
      lengths.offsets[at] = Smaller()(offset, lengths.entries);
      if (at < lengths.list.count) {
        lengths.check_sign(at, negative);
      } else if (offset != lengths.entries) {
        lengths.report_total(wrong_total);
      }
      offset += lengths.bounded(at);
    }
  }
}

// `shares` may be null.
__global__ void spread_bags_kernel(const int64_t* offsets, int64_t count, int64_t entries,
                                   int64_t* bags, float* shares) {
  for (const int64_t entry : grid_range(entries)) {
    const int64_t bag = bag_of(offsets, count, entry);
    bags[entry] = bag;
    if (shares == nullptr) continue;
    shares[entry] = bag < count ? 1 / static_cast<float>(offsets[bag + 1] - offsets[bag]) : 0;
  }
}

}  // namespace

void find_offsets(const RunContext& c, std::span<BagLengths> list) {
  EachTable<Lengths> tables{};
  bool has_totals = false;
  for (BagLengths& one : list) {
    const int64_t tiles = ceil_div(one.lengths.count + 1, kTile);
    int64_t* totals = scratch<int64_t>(c, tiles > kMostTilesWithoutTotals ? tiles : 0);
    auto* offsets = scratch<int64_t>(c, one.lengths.count + 1);
    tables.add({one.lengths, one.entries, tiles, totals, offsets}, blocks_for(c, tiles, 1));
    has_totals = has_totals || totals != nullptr;
    one.offsets = offsets;
  }
  if (has_totals) launch(c, total_tiles_kernel, tables.grid(), tables);
  launch(c, offsets_kernel, tables.grid(), tables,
         Fault(c, negative_length_message("{0}", "{1}").c_str()),
         Fault(c, wrong_total_message("{0}", "{1}").c_str()));
}

const int64_t* offsets_from_lengths(const RunContext& c, const Tensor& lengths, int64_t entries) {
  BagLengths one{index_list(lengths), entries};
  find_offsets(c, {&one, 1});
  return one.offsets;
}

Bags entry_gradients(const RunContext& c, const Bags& forward, const Tensor& dy) {
  const int64_t entries = forward.entry_count;
  auto* bags = scratch<int64_t>(c, entries);
  float* shares = forward.is_mean ? scratch<float>(c, entries) : nullptr;
  launch(c, spread_bags_kernel, blocks_for(c, entries), forward.offsets, dy.dim(0), entries, bags,
         shares);
  Bags gradients = rows_of(c, dy, {bags, entries, true});
  gradients.weights = forward.is_mean ? shares : forward.weights;
  return gradients;
}

}  // namespace opdock::cuda
