// Sums and means of segments, which are given by ids in any order, by sorted ids, or by lengths.
#include "opdock/standard/segments.hpp"

#include "segment/lengths.hpp"
#include "segment/sizing.hpp"

namespace opdock::cuda {
namespace {

struct SortedIds {
  IndexList list;
  Fault falls;
  Fault skips;

  __device__ bool follows(int64_t at) const {
    if (at == 0) return list[0] == 0;
    return list[at] == list[at - 1] || (list[at] > list[at - 1] && list[at] - 1 == list[at - 1]);
  }
};

__global__ void check_sorted_ids_kernel(SortedIds ids) {
  for (const int64_t at : grid_range(ids.list.count)) {
    if (ids.follows(at)) continue;
    // The first bad id decides which of the two faults it is.
    int64_t first = 0;
    while (ids.follows(first)) ++first;
    const int64_t id = ids.list[first];
    const Fault fault = id > (first == 0 ? 0 : ids.list[first - 1]) ? ids.skips : ids.falls;
    if (fault.claim()) fault.describe(id, first);
    return;
  }
}

__global__ void count_ids_kernel(IndexList ids, int64_t segments, unsigned long long* sizes) {
  for (const int64_t at : grid_range(ids.count)) {
    if (ids[at] >= 0 && ids[at] < segments) atomicAdd(sizes + ids[at], 1ULL);
  }
}

__global__ void share_kernel(IndexList ids, int64_t segments, const unsigned long long* sizes,
                             float* shares) {
  for (const int64_t at : grid_range(ids.count)) {
    shares[at] = ids[at] >= 0 && ids[at] < segments ? 1 / static_cast<float>(sizes[ids[at]]) : 0;
  }
}

// For each id, 1 over the number of its like.
const float* shares_of(const RunContext& c, const IndexList& ids, int64_t segments) {
  auto* sizes = scratch<unsigned long long>(c, segments);
  auto* shares = scratch<float>(c, ids.count);
  clear_bytes(c, sizes, segments * int64_t{sizeof *sizes});
  launch(c, count_ids_kernel, blocks_for(c, ids.count), ids, segments, sizes);
  launch(c, share_kernel, blocks_for(c, ids.count), ids, segments, sizes, shares);
  return shares;
}

// The rows of the data, in the bags that the offsets cut.
Bags data_bags(const RunContext& c, bool is_mean, const int64_t* offsets) {
  Bags bags = rows_of(c.input(0));
  bags.is_mean = is_mean;
  bags.offsets = offsets;
  return bags;
}

template <bool IsMean>
void by_unsorted_ids(const RunContext& c) {
  const int64_t segments = rows_of_output(c, c.input(1));
  const SortedIndices sorted = sort_indices(c, c.input(1), {segments, "segment id"});
  if (c.allocate(0, c.input(0).shape().with(0, segments)).count() == 0) return;
  sum_bags(c, group_by_index(c, data_bags(c, IsMean, nullptr), sorted, segments), segments,
           out<float>(c, 0));
}

template <bool IsMean>
void by_sorted_ids(const RunContext& c) {
  const IndexList ids = index_list(c.input(1));
  launch(c, check_sorted_ids_kernel, blocks_for(c, ids.count),
         SortedIds{ids, Fault(c, unsorted_id_message("{0}", "{1}", false).c_str()),
                   Fault(c, unsorted_id_message("{0}", "{1}", true).c_str())});
  const int64_t segments = count_up_to_largest(c, c.input(1));
  c.allocate(0, c.input(0).shape().with(0, segments));
  sum_bags(c, data_bags(c, IsMean, offsets_of_values(c, ids, segments)), segments,
           out<float>(c, 0));
}

// dY, ids
template <bool IsMean>
void ids_gradient(const RunContext& c) {
  const int64_t segments = c.input(0).dim(0);
  const IndexList ids = index_list(c.input(1));
  check_bounds(c, c.input(1), {segments, "segment id"});
  Bags rows = rows_of(c, c.input(0), ids);
  if (IsMean) rows.weights = shares_of(c, ids, segments);
  sum_bags(c, rows, ids.count, out<float>(c, 0));
}

template <bool IsMean>
void by_lengths(const RunContext& c) {
  const int64_t* offsets = offsets_from_lengths(c, c.input(1), c.input(0).dim(0));
  sum_bags(c, data_bags(c, IsMean, offsets), c.input(1).count(), out<float>(c, 0));
}

// dY, lengths, data
template <bool IsMean>
void lengths_gradient(const RunContext& c) {
  const int64_t rows = c.input(2).dim(0);
  const Bags forward{
      .is_mean = IsMean, .offsets = offsets_from_lengths(c, c.input(1), rows), .entry_count = rows};
  sum_bags(c, entry_gradients(c, forward, c.input(0)), rows, out<float>(c, 0));
}

template <bool IsMean>
void add_reductions(Registry& r) {
  const auto name = [&](const char* before, const char* after = "") {
    return r.keep(concat(before, IsMean ? "Mean" : "Sum", after));
  };
  add_sizing_kernel<by_unsorted_ids<IsMean>>(r, name("UnsortedSegment"), {kTableFloats, kIndex});
  add_kernel<by_sorted_ids<IsMean>>(r, name("SortedSegment"), {kTableFloats, kIndex});
  for (const char* kind : {"UnsortedSegment", "SortedSegment"}) {
    add_kernel<ids_gradient<IsMean>>(r, name(kind, "Gradient"), {kFloat32, kIndex})
        .runs_when_empty()
        .capturable();
  }
  add_kernel<by_lengths<IsMean>>(r, name("Lengths"), {kTableFloats, kIndex})
      .runs_when_empty()
      .capturable();
  add_kernel<lengths_gradient<IsMean>>(r, name("LengthsIndicesInGradient", "Gradient"),
                                       {kFloat32, kIndex, kAnyDType})
      .runs_when_empty()
      .capturable();
}

}  // namespace

void add_segments(Registry& r) {
  add_reductions<false>(r);
  add_reductions<true>(r);
}

}  // namespace opdock::cuda
