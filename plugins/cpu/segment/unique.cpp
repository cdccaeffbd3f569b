#include <bit>
#include <numeric>
#include <utility>

#include "compute/indices.hpp"
#include "opdock/plugin.hpp"
#include "opdock/standard/segments.hpp"

namespace opdock::cpu {
namespace {

// Both ways work on each value's distance from the least one.
template <class T>
struct Distinct {
  std::span<const T> x;
  int64_t least;
  uint64_t range;

  uint64_t distance(T value) const {
    return static_cast<uint64_t>(value) - static_cast<uint64_t>(least);
  }

  T* allocate(const RunContext& c, int64_t count) const {
    if (c.wants(1)) check_remapping_fits(count);
    return c.allocate(0, {count}).template data<T>();
  }

  // Where the values are close together, a table has a place for each.
  void by_table(const RunContext& c) const {
    const auto size = static_cast<int64_t>(range) + 1;
    auto* table = c.scratch<int32_t>(size);
    std::fill_n(table, size, 0);
    for (const T value : x) table[distance(value)] = 1;
    auto* found = c.scratch<T>(std::min(size, std::ssize(x)) + 1);
    int32_t count = 0;
    for (int64_t i = 0; i < size; ++i) {
      found[count] = static_cast<T>(least + i);
      count += std::exchange(table[i], count);
    }
    std::copy_n(found, count, allocate(c, count));
    auto* remapping = c.out<int32_t>(1);
    for (size_t i = 0; remapping != nullptr && i < x.size(); ++i)
      remapping[i] = table[distance(x[i])];
  }

  // Otherwise their highest bits deal them into buckets of a few each, which are then sorted.
  void by_sorting(const RunContext& c) const {
    struct Item {
      T value;
      int64_t position;
    };
    const int bits = std::min(static_cast<int>(std::bit_width(x.size())), 20);
    const int shift = std::max(static_cast<int>(std::bit_width(range)) - bits, 0);
    const int64_t buckets = int64_t{1} << bits;
    auto* ends = c.scratch<int64_t>(buckets);
    std::fill_n(ends, buckets, 0);
    for (const T value : x) ++ends[distance(value) >> shift];
    std::exclusive_scan(ends, ends + buckets, ends, int64_t{0});
    auto* items = c.scratch<Item>(std::ssize(x));
    for (int64_t i = 0; i < std::ssize(x); ++i) items[ends[distance(x[i]) >> shift]++] = {x[i], i};
    for (int64_t bucket = 0, begin = 0; bucket < buckets; begin = ends[bucket++]) {
      if (ends[bucket] - begin > 1)
        std::ranges::sort(items + begin, items + ends[bucket], {}, &Item::value);
    }
    int64_t count = 1;
    for (size_t i = 1; i < x.size(); ++i) count += items[i].value != items[i - 1].value ? 1 : 0;
    T* y = allocate(c, count);
    auto* remapping = c.out<int32_t>(1);
    for (int64_t i = 0, at = 0; i < std::ssize(x); ++i) {
      at += i > 0 && items[i].value != items[i - 1].value ? 1 : 0;
      y[at] = items[i].value;
      if (remapping != nullptr) remapping[items[i].position] = static_cast<int32_t>(at);
    }
  }
};

void unique(const RunContext& c) {
  const int64_t count = c.input(0).count();
  if (count == 0) return void(c.allocate(0, {0}));
  const IndexRange range = range_of(index_list(c.input(0)));
  const uint64_t width = static_cast<uint64_t>(range.most) - static_cast<uint64_t>(range.least);
  visit_among<int32_t, int64_t>(c.input(0).dtype(), [&]<class T>(T) {
    const Distinct<T> values{c.input(0).elements<T>(), range.least, width};
    const bool are_close = width < static_cast<uint64_t>(std::min<int64_t>(8 * count, INT32_MAX));
    are_close ? values.by_table(c) : values.by_sorting(c);
  });
}

}  // namespace

void add_unique(Registry& r) {
  r.define("Unique",
           "The distinct values of a list. Their order is unspecified; the CPU sorts them.")
      .input("X", "int32 or int64.")
      .output("Y", "Each value of X once.")
      .output("remapping", "For each element of X its position in Y, as int32.", kOptional)
      .infer([](const InferContext& c) {
        c.expect_rank(0, 1);
        c.output(0, c.dtype(0), {kUnknown});
        c.output(1, DType::int32, c.shape(0));
      })
      .no_gradient();
  r.kernel<unique>("Unique", {kIndex});
}

}  // namespace opdock::cpu
