#include "compute/bags.hpp"

#include <bit>
#include <numeric>

#include "compute/indices.hpp"
#include "compute/parallel.hpp"
#include "opdock/standard/segments.hpp"

namespace opdock::cpu {
namespace {

// An index with its position. Sorting both together reads no memory out of order.
template <class T>
struct PlacedIndex {
  T index;
  T position;
};

// A stable radix sort by the indices.
template <class T>
const PlacedIndex<T>* sorted_indices(const RunContext& c, const IndexList& indices, int64_t bound) {
  constexpr int kMostDigitBits = 11;
  const int64_t count = indices.count;
  auto* sorted = c.scratch<PlacedIndex<T>>(count);
  indices.visit([&](const auto* given) {
    for (int64_t i = 0; i < count; ++i) sorted[i] = {static_cast<T>(given[i]), static_cast<T>(i)};
  });
  if (count < 128) {
    std::sort(sorted, sorted + count, [](const PlacedIndex<T>& a, const PlacedIndex<T>& b) {
      return std::pair(a.index, a.position) < std::pair(b.index, b.position);
    });
    return sorted;
  }
  const int bits = std::max(static_cast<int>(std::bit_width(static_cast<uint64_t>(bound - 1))), 1);
  const auto digit_bits = static_cast<int>(ceil_div(bits, ceil_div(bits, kMostDigitBits)));
  const T mask = (T{1} << digit_bits) - 1;
  auto* other = c.scratch<PlacedIndex<T>>(count);
  for (int shift = 0; shift < bits; shift += digit_bits) {
    T starts[(1 << kMostDigitBits) + 1];
    std::fill_n(starts, mask + 2, 0);
    for (int64_t i = 0; i < count; ++i) ++starts[(sorted[i].index >> shift & mask) + 1];
    std::partial_sum(starts, starts + mask + 1, starts);
    for (int64_t i = 0; i < count; ++i) {
      const PlacedIndex<T> entry = sorted[i];
      other[starts[entry.index >> shift & mask]++] = entry;
    }
    std::swap(sorted, other);
  }
  return sorted;
}

template <class T>
Grouping group_as(const RunContext& c, const IndexList& indices, int64_t bound) {
  const PlacedIndex<T>* sorted = sorted_indices<T>(c, indices, bound);
  const int64_t entries = indices.count;
  auto* positions = c.scratch<int64_t>(entries);
  auto* distinct = c.scratch<int64_t>(entries + 1);
  auto* offsets = c.scratch<int64_t>(entries + 1);
  int64_t count = 0;
  int64_t previous = -1;
  for (int64_t i = 0; i < entries; ++i) {
    // Without a branch, which would be hard to predict.
    const auto index = static_cast<int64_t>(sorted[i].index);
    positions[i] = static_cast<int64_t>(sorted[i].position);
    distinct[count] = index;
    offsets[count] = i;
    count += index != previous ? 1 : 0;
    previous = index;
  }
  offsets[count] = entries;
  return {count, distinct, offsets, positions};
}

}  // namespace

Bags rows_of(const Tensor& dense) {
  return {.table = dense.bytes(),
          .is_half = dense.dtype() == DType::float16,
          .width = dense.shape().count(1)};
}

Bags rows_of(const RunContext& c, const Tensor& table, const IndexList& indices) {
  const bool is_dense = table.storage() == Storage::dense;
  const Tensor stored = is_dense ? table : table.values();
  Bags bags = rows_of(stored);
  bags.indices = indices;
  if (stored.dim(0) == table.dim(0)) return bags;

  // Rows are missing. The ones looked up are copied out, with zeros for those.
  const int64_t size = bags.width * size_of(table.dtype());
  const std::span<const int64_t> present = table.indices().elements<int64_t>();
  auto* copies = c.scratch<std::byte>(dim_product(indices.count, size));
  for_each_row(c, indices.count, bags.width, [&](int64_t entry) {
    const auto found = std::ranges::lower_bound(present, indices[entry]);
    if (found != present.end() && *found == indices[entry]) {
      std::copy_n(stored.bytes() + (found - present.begin()) * size, size, copies + entry * size);
    } else {
      std::fill_n(copies + entry * size, size, std::byte{0});
    }
  });
  bags.table = copies;
  bags.indices = {};
  return bags;
}

const int64_t* offsets_from_lengths(const RunContext& c, const Tensor& lengths, int64_t entries) {
  const IndexList list = index_list(lengths);
  auto* offsets = c.scratch<int64_t>(list.count + 1);
  offsets[0] = 0;
  // Only lengths that are wrong need the loop that says why, which is slower.
  uint64_t bits = 0;
  list.visit([&](const auto* sizes) {
    uint64_t total = 0;
    uint64_t seen = 0;
    for (int64_t bag = 0, count = list.count; bag < count; ++bag) {
      total += static_cast<uint64_t>(sizes[bag]);
      seen |= total | static_cast<uint64_t>(sizes[bag]);
      offsets[bag + 1] = static_cast<int64_t>(total);
    }
    bits = seen;
  });
  for (int64_t bag = 0; bits > INT64_MAX && bag < list.count; ++bag) {
    if (list[bag] < 0) fail(negative_length_message(list[bag], bag));
    offsets[bag + 1] = dim_sum(offsets[bag], list[bag]);
  }
  if (offsets[list.count] != entries) fail(wrong_total_message(offsets[list.count], entries));
  return offsets;
}

// Long pieces, as prefetching starts anew in each.
int64_t bags_per_piece(const Bags& bags, int64_t count) {
  return 4 * rows_per_piece((bags.start(count) / count + 1) * std::max<int64_t>(bags.width, 16));
}

void sum_bags(const RunContext& c, const Bags& bags, int64_t count, float* sums) {
  if (count == 0) return;
  const auto loop = segment_loops().sum_bags;
  c.parallel_for(count, bags_per_piece(bags, count), [&](int64_t begin, int64_t end) {
    loop(bags, begin, end, sums + begin * bags.width);
  });
}

Grouping group_indices(const RunContext& c, const IndexList& indices, int64_t bound) {
  return std::max(bound, indices.count) <= UINT32_MAX ? group_as<uint32_t>(c, indices, bound)
                                                      : group_as<uint64_t>(c, indices, bound);
}

Bags entry_gradients(const RunContext& c, const Bags& forward, int64_t bag_count, const Bags& dy) {
  const int64_t entries = forward.start(bag_count);
  auto* bag_of = c.scratch<int64_t>(entries);
  float* shares = forward.is_mean ? c.scratch<float>(entries) : nullptr;
  for (int64_t bag = 0; bag < bag_count; ++bag) {
    const int64_t length = forward.start(bag + 1) - forward.start(bag);
    std::fill_n(bag_of + forward.start(bag), length, bag);
    if (shares != nullptr) {
      std::fill_n(shares + forward.start(bag), length,
                  1 / static_cast<float>(std::max<int64_t>(length, 1)));
    }
  }
  Bags gradients = dy;
  gradients.indices = {bag_of, true, entries};
  gradients.weights = forward.is_mean ? shares : forward.weights;
  return gradients;
}

PendingRows merge_by_index(const RunContext& c, const Bags& entries, const IndexList& indices,
                           int64_t bound) {
  const Grouping groups = group_indices(c, indices, bound);
  auto* sources = c.scratch<int64_t>(indices.count);
  float* weights = entries.weights != nullptr ? c.scratch<float>(indices.count) : nullptr;
  for (int64_t i = 0; i < indices.count; ++i) {
    sources[i] = entries.row(groups.positions[i]);
    if (weights != nullptr) weights[i] = entries.weights[groups.positions[i]];
  }
  return {{groups.indices, true, groups.count},
          {entries.table,
           entries.is_half,
           entries.width,
           {sources, true, indices.count},
           groups.offsets,
           weights}};
}

void write_rows(const RunContext& c, int output, const PendingRows& pending) {
  const MutableTensor rows = c.allocate(output, c.output(output).shape(), pending.indices.count);
  auto* indices = rows.indices().data<int64_t>();
  for (int64_t i = 0; i < pending.indices.count; ++i) indices[i] = pending.indices[i];
  sum_bags(c, pending.rows, pending.indices.count, rows.values().data<float>());
}

}  // namespace opdock::cpu
