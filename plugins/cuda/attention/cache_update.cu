#include "compute/dtypes.hpp"
#include "opdock/standard/scatter.hpp"
#include "segment/row_moves.hpp"
#include "shape/strided_copy.hpp"

namespace opdock::cuda {
namespace {

// A cache is rows of `length` entries. Each sample has several rows, and one position.
struct CacheRows {
  IndexList positions;
  int64_t length;
  Divider added;
  Divider rows_per_sample;

  __device__ int64_t start(int64_t sample) const {
    return positions.data == nullptr ? 0 : positions[sample];
  }
};

__global__ void check_cache_positions_kernel(CacheRows cache, int64_t samples, int64_t added,
                                             bool is_circular, Fault fault) {
  const auto fits = [&](int64_t start) {
    return start >= 0 && added <= cache.length - (is_circular ? 0 : start);
  };
  for (const int64_t sample : grid_range(samples)) {
    if (fits(cache.start(sample)) || !fault.claim()) continue;
    int64_t first = 0;  // which the CPU names
    while (fits(cache.start(first))) ++first;
    fault.describe(added, cache.start(first), cache.length);
  }
}

// Where each new entry goes; nowhere after a fault.
__global__ void place_cache_entries_kernel(CacheRows cache, const opd_run_record* record,
                                           int64_t count, int64_t* places) {
  for (const int64_t entry : grid_range(count)) {
    const auto [row, step] = cache.added.divide(entry);
    const int64_t start = cache.start(cache.rows_per_sample.divide(row).quotient);
    places[entry] =
        has_fault(record) ? -1 : row * cache.length + (start % cache.length + step) % cache.length;
  }
}

// past, new, positions, length
class CacheUpdate {
 public:
  explicit CacheUpdate(const KernelSetup& setup)
      : axis_(canonical_axis(setup.integer("axis"), setup.input(0).rank())),
        is_circular_(setup.choice("mode", {"linear", "circular"}) == 1) {}

  void run(const RunContext& c) const {
    static const std::string message = cache_overflow_message("{0}", "{1}", "{2}");
    const MutableTensor present = c.output(0);
    const Shape shape = present.shape();
    const int64_t added = c.input(1).dim(axis_);
    const CacheRows cache{c.has_input(2) ? index_list(c.input(2)) : IndexList{}, shape[axis_],
                          Divider(added), Divider(shape.count(1, axis_))};
    launch(c, check_cache_positions_kernel, blocks_for(c, shape[0]), cache, shape[0], added,
           is_circular_, Fault(c, message.c_str()));
    if (shape.count() == 0) return;
    if (address_of(present) != address_of(c.input(0))) keep_past(c.input(0), present, c);

    const int64_t rows = shape.count(0, axis_);
    auto* places = scratch<int64_t>(c, rows * added);
    launch(c, place_cache_entries_kernel, blocks_for(c, rows * added), cache, record_of(c),
           rows * added, places);
    move_rows(c, {.source = address_of(c.input(1)),
                  .source_rows = rows * added,
                  .target = address_of(present),
                  .target_rows = rows * cache.length,
                  .row_size = row_size_of(present, axis_),
                  .count = rows * added,
                  .to = {places, rows * added, true}});
  }

 private:
  void keep_past(const Tensor& past, const MutableTensor& present, const RunContext& c) const {
    if (past.count() < present.count()) clear_bytes(c, address_of(present), present.byte_size());
    Loops<2> loops;
    loops.add(past.shape().count(0, axis_),
              {past.shape().count(axis_), present.shape().count(axis_)});
    loops.add(past.shape().count(axis_), {1, 1});
    strided_copy(c, loops, size_of(past.dtype()), address_of(past), address_of(present));
  }

  int axis_;
  bool is_circular_;
};

// Leaves out the room to spare that a store may have on its axis 2.
void read_state(const RunContext& c) {
  const Shape store = c.input(0).shape();
  const MutableTensor y = c.output(0);
  Loops<2> loops;
  loops.add(store.count(0, 2), {store.count(2), y.shape().count(2)});
  loops.add(y.shape().count(2), {1, 1});
  strided_copy(c, loops, size_of(y.dtype()), address_of(c.input(0)), address_of(y));
}

}  // namespace

void add_cache_update(Registry& r) {
  add_kernel<read_state>(r, "ReadState@2", {kElements}).capturable();
  add_kernel<CacheUpdate>(r, "CacheUpdate@2", {kElements}).runs_when_empty().capturable();
}

}  // namespace opdock::cuda
