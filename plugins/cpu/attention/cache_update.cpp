#include "compute/dtypes.hpp"
#include "compute/parallel.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/backward.hpp"
#include "opdock/standard/lists.hpp"
#include "opdock/standard/scatter.hpp"

namespace opdock::cpu {
namespace {

enum CacheInput { kPast, kNew, kWritePositions, kLeastLength };

void infer_cache_update(const InferContext& c) {
  Shape shape = c.shape(kPast);
  const int axis = canonical_axis(c.integer("axis"), shape.rank());
  require(axis > 0, "axis 0 is the batch");
  c.expect_dtype(kNew, c.dtype(kPast));
  c.expect_shape(kNew, shape.with(axis, kUnknown));
  if (c.has_input(kWritePositions)) {
    c.expect_integers(kWritePositions);
    c.expect_count(kWritePositions, shape[0], "one for each of the batch");
  }
  if (c.has_input(kLeastLength) && shape[axis] != kUnknown) {
    const int64_t least = known_size(c, kLeastLength);
    shape[axis] = least == kUnknown ? kUnknown : std::max(shape[axis], least);
  }
  c.output(0, c.dtype(kPast), shape);
}

class CacheUpdate {
 public:
  explicit CacheUpdate(const KernelSetup& setup)
      : axis_(canonical_axis(setup.integer("axis"), setup.input(kPast).rank())),
        is_circular_(setup.choice("mode", {"linear", "circular"}) == 1) {}

  void run(const RunContext& c) const {
    const Shape shape = c.output(0).shape();
    const int64_t length = shape[axis_];
    const int64_t old = c.input(kPast).dim(axis_);
    const int64_t added = c.input(kNew).dim(axis_);
    const auto start = [&](int64_t batch) {
      return c.has_input(kWritePositions) ? c.input(kWritePositions).integer(batch) : 0;
    };
    for (int64_t batch = 0; batch < shape[0]; ++batch) {
      if (start(batch) < 0 || added > length - (is_circular_ ? 0 : start(batch)))
        fail(cache_overflow_message(added, start(batch), length));
    }
    if (shape.count() == 0) return;
    const int64_t size = shape.count(axis_ + 1) * size_of(c.output(0).dtype());
    for_each_row(c, shape.count(0, axis_), length * size / 4, [&](int64_t row) {
      std::byte* target = c.output(0).bytes() + row * length * size;
      const std::byte* past = c.input(kPast).bytes() + row * old * size;
      if (past != target) std::copy_n(past, old * size, target);
      std::fill(target + old * size, target + length * size, std::byte{0});
      const int64_t first = start(row / shape.count(1, axis_)) % length;
      const int64_t fitting = std::min(added, length - first);
      const std::byte* source = c.input(kNew).bytes() + row * added * size;
      std::copy_n(source, fitting * size, target + first * size);
      std::copy_n(source + fitting * size, (added - fitting) * size, target);
    });
  }

 private:
  int axis_;
  bool is_circular_;
};

// The new entries' places follow those of the past. 0 stands for the zeros of a cache that grows.
void differentiate_cache_update(const Backward& b) {
  const char* one = b.list({1});
  const char* old = b("Add", b("Size", b.x(kPast)), one);
  const char* all = b("Add", old, b("Size", b.x(kNew)));
  const char* places =
      b.again({b("Add", b.places_in(b.x(kPast)), one), b("Add", b.places_in(b.x(kNew)), old)});
  const char* sums = b.add_at(places, b.dy(), b("Expand@2", b.number(0), all));
  b.give(kPast, b("ResizeLike", b("Slice@2", sums, one, old), b.x(kPast)));
  b.give(kNew, b("ResizeLike", b("Slice@2", sums, old, all), b.x(kNew)));
}

}  // namespace

void add_cache_update(Registry& r) {
  r.define("CacheUpdate@2", "Writes new entries into a cache, at a position for each of the batch.")
      .input("past", "The batch is its first axis.")
      .input("new", "Like past, but for its size on `axis`.")
      .input("positions", "Where the entries go; 0 by default.", kSkippable)
      .input("length", "A shorter cache first grows to this, with zeros.",
             kSkippable | kReadByInference)
      .output("present", "The updated cache.")
      .attribute("axis", -2, "The axis of the entries.")
      .attribute("mode", "linear", "linear, or circular to go on at the start.")
      .may_run_in_place(0, 0)
      .expand(move_strings)
      .infer(infer_cache_update)
      .gradient(backward<differentiate_cache_update>, inputs_at({kPast, kNew}));
  r.kernel<CacheUpdate>("CacheUpdate@2", {kElements}).runs_when_empty();
}

}  // namespace opdock::cpu
