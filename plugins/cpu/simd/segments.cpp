#include "simd/segments.hpp"

#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/segments.cpp"
#include <hwy/foreach_target.h>

#include "simd/prefetch.hpp"
#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {
namespace {

template <class T>
void find_range_of(const T* values, int64_t count, int64_t* least, int64_t* most) {
  const hn::ScalableTag<T> tag;
  const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
  auto low = hn::Set(tag, values[0]);
  auto high = low;
  int64_t at = 0;
  // Four at a time, as a comparison of 64 bits is slow to finish.
  for (; at + 4 * lanes <= count; at += 4 * lanes) {
    const auto a = hn::LoadU(tag, values + at);
    const auto b = hn::LoadU(tag, values + at + lanes);
    const auto c = hn::LoadU(tag, values + at + 2 * lanes);
    const auto d = hn::LoadU(tag, values + at + 3 * lanes);
    low = hn::Min(low, hn::Min(hn::Min(a, b), hn::Min(c, d)));
    high = hn::Max(high, hn::Max(hn::Max(a, b), hn::Max(c, d)));
  }
  *least = hn::GetLane(hn::MinOfLanes(tag, low));
  *most = hn::GetLane(hn::MaxOfLanes(tag, high));
  for (; at < count; ++at) {
    *least = HWY_MIN(*least, values[at]);
    *most = HWY_MAX(*most, values[at]);
  }
}

void find_range(const IndexList& indices, int64_t* least, int64_t* most) {
  if (indices.is_wide) {
    return find_range_of(static_cast<const int64_t*>(indices.data), indices.count, least, most);
  }
  find_range_of(static_cast<const int32_t*>(indices.data), indices.count, least, most);
}

// Rows of a few columns have a loop for each width, and need no prefetching. Width is 0 for others.
template <int64_t Width, class Id>
int64_t scatter_rows(const Scatter& shared, int64_t begin, int64_t end, const Carries& carries) {
  const Scatter s = shared;
  const auto* ids = static_cast<const Id*>(s.ids.data);
  const int64_t width = Width > 0 ? Width : s.width;
  const int64_t row_size = width * static_cast<int64_t>(sizeof(float));
  const auto is_own = [&](int64_t id) {
    return static_cast<uint64_t>(id - s.first_id) < static_cast<uint64_t>(s.end_id - s.first_id);
  };
  uint16_t* const counts = carries.counts;
  int64_t carried = 0;
  for (int64_t row = begin; row < end; ++row) {
    if (Width == 0 && row + kRowsAhead < end && is_own(ids[row + kRowsAhead])) {
      prefetch_row(s.sums + ids[row + kRowsAhead] * width, row_size);
      prefetch_row(s.rows + (row + kRowsAhead) * width, row_size);
    }
    const int64_t id = ids[row];
    if (!is_own(id)) continue;
    const float* source = s.rows + row * width;
    float* sum = s.sums + id * width;
    if constexpr (Width > 0) {
#pragma GCC unroll 4
      for (int64_t at = 0; at < Width; ++at) sum[at] += source[at];
    } else {
      for_each_vector(width, [&](int64_t at, auto lanes) HWY_ATTR {
        lanes.write(lanes.read(sum + at) + lanes.read(source + at), sum + at);
      });
    }
    if (counts == nullptr || HWY_LIKELY(++counts[id] < kLongestSum)) continue;
    std::memcpy(carries.rows + carried * width, sum, row_size);
    std::memset(sum, 0, row_size);
    counts[id] = 0;
    carries.ids[carried++] = id;
  }
  return carried;
}

template <class Id>
constexpr std::array kScatterLoops{scatter_rows<0, Id>, scatter_rows<1, Id>, scatter_rows<2, Id>,
                                   scatter_rows<3, Id>, scatter_rows<4, Id>};

int64_t scatter_add(const Scatter& s, int64_t begin, int64_t end, const Carries& carries) {
  const auto& loops = s.ids.is_wide ? kScatterLoops<int64_t> : kScatterLoops<int32_t>;
  return loops[s.width < std::ssize(loops) ? s.width : 0](s, begin, end, carries);
}

// Below AVX2, Highway's float16 conversions truncate, and lose infinities and NaN.
#define OPDOCK_NATIVE_HALF (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2)
using HalfTag = hn::Rebind<hwy::float16_t, Tag>;

HWY_INLINE V load_row(const float* source) { return load(source); }

HWY_INLINE V load_row(const Half* source) {
#if OPDOCK_NATIVE_HALF
  return hn::PromoteTo(kTag, hn::LoadU(HalfTag(), reinterpret_cast<const hwy::float16_t*>(source)));
#else
  float lanes[kLanes];
  for (int64_t i = 0; i < kLanes; ++i) lanes[i] = static_cast<float>(source[i]);
  return load(lanes);
#endif
}

void widen(const Half* source, float* target, int64_t count) {
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) store(load_row(source + at), target + at);
  for (; at < count; ++at) target[at] = static_cast<float>(source[at]);
}

void narrow(const float* source, Half* target, int64_t count) {
  int64_t at = 0;
#if OPDOCK_NATIVE_HALF
  for (; at + kLanes <= count; at += kLanes) {
    hn::StoreU(hn::DemoteTo(HalfTag(), load(source + at)), HalfTag(),
               reinterpret_cast<hwy::float16_t*>(target + at));
  }
#endif
  for (; at < count; ++at) target[at] = Half(source[at]);
}

// One bag's entries, and where prefetching must stop.
struct Entries {
  int64_t begin;
  int64_t end;
  int64_t last_known;
  float factor;
};

// Each entry's row and weight. The commonest bags have a form without branches.
struct AnyTerms {
  Bags bags;

  HWY_INLINE int64_t row(int64_t entry) const { return bags.row(entry); }
  HWY_INLINE V add(int64_t entry, V values, V sum) const {
    return hn::MulAdd(splat(bags.weights == nullptr ? 1 : bags.weights[entry]), values, sum);
  }
};

template <class Id>
struct PlainTerms {
  const Id* rows;

  HWY_INLINE int64_t row(int64_t entry) const { return rows[entry]; }
  HWY_INLINE V add(int64_t, V values, V sum) const { return sum + values; }
};

constexpr int64_t kMostBagVectors = 12;

// Sums `Count` vectors of columns in registers, of which the last ends at `end` and may overlap the
// one before it. Meanwhile it fetches those of the coming rows.
template <int64_t Count, class T, class Terms>
HWY_INLINE void sum_columns(const Bags& b, const Terms& terms, const Entries& entries,
                            int64_t column, int64_t end, float* sums) {
  constexpr int64_t kBytes = Count * kLanes * sizeof(T);
  const T* table = static_cast<const T*>(b.table) + column;
  const auto start_of = [last = end - kLanes - column](int64_t v) {
    return v + 1 < Count ? v * kLanes : last;
  };
  V totals[Count];
#pragma GCC unroll 12
  for (V& sum : totals) sum = zeros();
  for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
    if (entry + kRowsAhead < entries.last_known) {
      const auto* coming =
          reinterpret_cast<const char*>(table + terms.row(entry + kRowsAhead) * b.width);
#pragma GCC unroll 12
      for (int64_t at = 0; at < kBytes; at += 64) prefetch_line(coming + at);
      prefetch_line(coming + kBytes - 1);
    }
    const T* row = table + terms.row(entry) * b.width;
#pragma GCC unroll 12
    for (int64_t v = 0; v < Count; ++v)
      totals[v] = terms.add(entry, load_row(row + start_of(v)), totals[v]);
  }
#pragma GCC unroll 12
  for (int64_t v = 0; v < Count; ++v)
    store(totals[v] * splat(entries.factor), sums + column + start_of(v));
}

HWY_INLINE V load_row(const float* source, int64_t count) { return load_first(source, count); }

HWY_INLINE V load_row(const Half* source, int64_t count) {
  Half lanes[kLanes] = {};
  for (int64_t i = 0; i < count; ++i) lanes[i] = source[i];
  return load_row(lanes);
}

// A row of less than a vector. With `has_room`, it may overwrite what follows its sums.
template <class T, class Terms>
HWY_INLINE void sum_few_columns(const Bags& b, const Terms& terms, const Entries& entries,
                                float* sums, bool has_room) {
  const T* table = static_cast<const T*>(b.table);
  V sum = zeros();
  if (b.width == 1) {
    for (int64_t entry = entries.begin; entry < entries.end; ++entry)
      sum = terms.add(entry, splat(static_cast<float>(table[terms.row(entry)])), sum);
    *sums = hn::GetLane(sum) * entries.factor;
    return;
  }
  for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
    if (entry + kShortRowsAhead < entries.last_known)
      prefetch_line(table + terms.row(entry + kShortRowsAhead) * b.width);
    sum = terms.add(entry, load_row(table + terms.row(entry) * b.width, b.width), sum);
  }
  store_first(sum * splat(entries.factor), sums, has_room ? kLanes : b.width);
}

// Up to Count vectors' worth of columns, in one pass over the entries.
template <class T, int64_t Count, class Terms>
HWY_INLINE void sum_strip(const Bags& b, const Terms& terms, const Entries& entries, int64_t column,
                          int64_t end, float* sums) {
  if (end - column > (Count - 1) * kLanes)
    return sum_columns<Count, T>(b, terms, entries, column, end, sums);
  if constexpr (Count > 1) sum_strip<T, Count - 1>(b, terms, entries, column, end, sums);
}

// The columns from `column` up to `end`, which are at least a vector's worth.
template <class T, int64_t Count = kMostBagVectors, class Terms>
HWY_INLINE void sum_strips(const Bags& b, const Terms& terms, const Entries& entries,
                           int64_t column, int64_t end, float* sums) {
  for (; column < end; column += Count * kLanes)
    sum_strip<T, Count>(b, terms, entries, column, HWY_MIN(end, column + Count * kLanes), sums);
}

// Adds up its runs of kLongestSum entries in double precision, a strip of columns at a time.
template <class T>
HWY_NOINLINE void sum_long_bag(const Bags& b, const Entries& entries, float* sums) {
  constexpr int64_t kStrip = 256;
  constexpr int64_t kVectors = 4;  // such bags are rare, and each count has its own code
  const double divisor = b.is_mean ? static_cast<double>(entries.end - entries.begin) : 1;
  for (int64_t column = 0, end = 0; column < b.width; column = end) {
    end = b.width - column < 2 * kStrip ? b.width : column + kStrip;
    double totals[2 * kStrip] = {};
    for (int64_t first = entries.begin; first < entries.end; first += kLongestSum) {
      const Entries run{first, HWY_MIN(first + kLongestSum, entries.end), entries.last_known, 1};
      b.width < kLanes ? sum_few_columns<T>(b, AnyTerms{b}, run, sums, false)
                       : sum_strips<T, kVectors>(b, AnyTerms{b}, run, column, end, sums);
      for (int64_t i = column; i < end; ++i) totals[i - column] += sums[i];
    }
    for (int64_t i = column; i < end; ++i)
      sums[i] = static_cast<float>(totals[i - column] / divisor);
  }
}

template <class T, bool IsNarrow, class Terms>
HWY_NOINLINE void sum_each_bag(const Bags& shared, Terms terms, int64_t begin, int64_t end,
                               float* sums) {
  const Bags b = shared;
  const int64_t last_known = b.start(end);
  for (int64_t bag = begin, first = b.start(begin); bag < end; ++bag, sums += b.width) {
    Entries entries{first, b.start(bag + 1), last_known, 1};
    first = entries.end;
    if (b.is_mean && entries.end > entries.begin) {
      entries.factor = 1 / static_cast<float>(entries.end - entries.begin);
    }
    if (HWY_UNLIKELY(entries.end - entries.begin > kLongestSum)) {
      sum_long_bag<T>(shared, Entries(entries), sums);
    } else if constexpr (IsNarrow) {
      sum_few_columns<T>(b, terms, entries, sums, bag + kLanes <= end);
    } else {
      sum_strips<T>(b, terms, entries, 0, b.width, sums);
    }
  }
}

template <class T, class Terms>
HWY_INLINE void sum_bags_of(const Bags& bags, Terms terms, int64_t begin, int64_t end,
                            float* sums) {
  bags.width < kLanes ? sum_each_bag<T, true>(bags, terms, begin, end, sums)
                      : sum_each_bag<T, false>(bags, terms, begin, end, sums);
}

void sum_bags(const Bags& bags, int64_t begin, int64_t end, float* sums) {
  if (bags.width == 0) return;
  if (bags.is_half) return sum_bags_of<Half>(bags, AnyTerms{bags}, begin, end, sums);
  const void* rows = bags.indices.data;
  if (bags.weights != nullptr || rows == nullptr)
    return sum_bags_of<float>(bags, AnyTerms{bags}, begin, end, sums);
  bags.indices.is_wide
      ? sum_bags_of<float>(bags, PlainTerms<int64_t>{static_cast<const int64_t*>(rows)}, begin, end,
                           sums)
      : sum_bags_of<float>(bags, PlainTerms<int32_t>{static_cast<const int32_t*>(rows)}, begin, end,
                           sums);
}
#undef OPDOCK_NATIVE_HALF

const SegmentLoops& table() {
  static constexpr SegmentLoops kLoops{find_range, scatter_add, sum_bags, widen, narrow};
  return kLoops;
}

}  // namespace
}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdock::cpu {
HWY_EXPORT(table);
const SegmentLoops& segment_loops() { return HWY_DYNAMIC_DISPATCH(table)(); }
}  // namespace opdock::cpu
#endif
