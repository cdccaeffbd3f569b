#include "attention/state.hpp"

#include "compute/conversion.hpp"
#include "compute/copies.hpp"
#include "compute/dtypes.hpp"
#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/lists.hpp"

namespace opdock::cpu {
namespace {

enum StateInput { kStore, kExtent, kAdded, kStarts, kLeastPositions };

Shape stored_shape(const InferContext& c) {
  const Shape store = c.shape(kStore);
  c.expect_rank(kExtent, store.rank() + 1);
  const Shape shape = c.shape(kExtent).slice(0, store.rank());
  const bool is_cache = store.rank() == 4 &&
                        (store[kCacheAxis] == kUnknown || shape[kCacheAxis] <= store[kCacheAxis]);
  require(agree(is_cache ? store.with(kCacheAxis, kUnknown) : store, shape), "the store ", store,
          " does not hold ", shape);
  return shape;
}

void describe_extent(const InferContext& c, Shape shape) {
  c.output(1, DType::uint8, shape.append(0));
  if (shape.is_known()) c.contents<uint8_t>(1);
}

// Copies the first positions of each head.
void copy_positions(const RunContext& c, const Tensor& from, const MutableTensor& to,
                    int64_t count) {
  const int64_t size = to.dim(3) * size_of(to.dtype());
  if (count == 0 || from.bytes() == to.bytes()) return;
  copy_rows(c, from.bytes(), from.dim(kCacheAxis) * size, to.bytes(), to.dim(kCacheAxis) * size,
            to.dim(0) * to.dim(1), count * size);
}

void expand_read(const Expansion& e) {
  const bool is_cache = e.input(kStore).rank() == 4;
  if (is_cache && (!e.has("dtype") || dtype_attribute(e, "dtype") == e.input(kStore).dtype()))
    return;
  const char* kept = is_cache ? e.compute(kReadState, {e.in(kStore), e.in(kExtent)}) : e.in(kStore);
  e.output(0, e.has("dtype") ? converted(e, kept, dtype_attribute(e, "dtype")) : kept);
}

void read_state(const RunContext& c) {
  copy_positions(c, c.input(kStore), c.output(0), c.output(0).dim(kCacheAxis));
}

void infer_append(const InferContext& c) {
  c.expect_rank(kStore, 4);
  const Shape old = stored_shape(c);
  c.expect_dtype(kAdded, c.dtype(kStore));
  c.expect_shape(kAdded, old.with(kCacheAxis, kUnknown));
  int64_t length = dim_sum(old[kCacheAxis], c.shape(kAdded)[kCacheAxis]);
  if (c.has_input(kStarts)) {
    c.expect_count(kStarts, old[0], "one for each of the batch");
    const int64_t least = c.has_input(kLeastPositions) ? known_size(c, kLeastPositions) : 0;
    length = least == kUnknown ? kUnknown : std::max(old[kCacheAxis], least);
  }
  require(length != kUnknown && old.is_known(), "its sizes must be known before it runs");
  // Growing by half keeps the copies to a few for each position, however many there will be.
  constexpr int64_t kLeastRoom = 64;
  int64_t room = c.shape(kStore)[kCacheAxis];
  if (length > room) room = dim_sum(length, std::max(length / 2, kLeastRoom));
  c.output(0, c.dtype(kStore), old.with(kCacheAxis, room));
  describe_extent(c, old.with(kCacheAxis, length));
}

void append(const RunContext& c) {
  const MutableTensor store = c.output(0);
  const int64_t old = c.input(kExtent).dim(kCacheAxis);
  const int64_t added = c.input(kAdded).dim(kCacheAxis);
  const bool has_starts = c.has_input(kStarts);
  const int64_t least = c.has_input(kLeastPositions) ? c.input(kLeastPositions).integer(0) : 0;
  const int64_t length = has_starts ? std::max(old, least) : old + added;
  const auto start = [&](int64_t sample) {
    return has_starts ? c.input(kStarts).integer(sample) : old;
  };
  for (int64_t sample = 0; sample < store.dim(0); ++sample) {
    require(start(sample) >= 0 && added <= length - start(sample), added, " entries from position ",
            start(sample), " do not fit a cache of ", length);
  }
  copy_positions(c, c.input(kStore), store, old);
  const int64_t size = store.dim(3) * size_of(store.dtype());
  for_each_row(c, store.dim(0) * store.dim(1), added * size / 4, [&](int64_t head) {
    std::byte* target = store.bytes() + head * store.dim(kCacheAxis) * size;
    if (has_starts) std::fill(target + old * size, target + length * size, std::byte{0});
    std::copy_n(c.input(kAdded).bytes() + head * added * size, added * size,
                target + start(head / store.dim(1)) * size);
  });
}

void declare_store(Definition& definition) {
  definition.input("store", "The tensor. One of rank 4 may have room to spare on axis 2.")
      .input("extent", "Empty, with the tensor's shape and a last axis of 0.", kShapeOnly)
      .forbid_gradient();
}

}  // namespace

void add_state(Registry& r) {
  r.define(kReadState, "A tensor that a session keeps from run to run. The host inserts it.")
      .with(declare_store)
      .output("Y", "Without the room to spare.")
      .optional("dtype", AttributeType::text, "That of Y, if the store may have another.")
      .role(OPD_ROLE_READ_STATE)
      .from_cpu()
      .expand(expand_read)
      .infer([](const InferContext& c) { c.output(0, c.dtype(kStore), stored_shape(c)); });
  r.kernel<read_state>(kReadState, {kElements});

  r.define(kWriteState, "The form in which a session keeps a tensor. The host inserts it.")
      .input("X", "Any shape and dtype.")
      .output("store", "X itself.", kView)
      .output("extent", "As ReadState takes it.", kInferred)
      .role(OPD_ROLE_WRITE_STATE)
      .forbid_gradient()
      .infer([](const InferContext& c) {
        c.output_like(0, 0);
        describe_extent(c, c.shape(0));
      });

  r.define(kAppend, "Adds positions to a cache that a session keeps. A rewrite makes it.")
      .with(declare_store)
      .input("new", "Like the tensor, but for its size on axis 2.")
      .input("positions", "As for CacheUpdate. By default the new ones follow the old.", kSkippable)
      .input("length", "As for CacheUpdate.", kSkippable | kReadByInference)
      .output("grown", "The same store, unless that is too small.")
      .output("grown_extent", "Its extent.", kInferred)
      .may_run_in_place(0, 0)
      .infer(infer_append);
  r.kernel<append>(kAppend, {kElements});
}

}  // namespace opdock::cpu
