#include "simd/segments.hpp"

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
  for (; at + lanes <= count; at += lanes) {
    low = hn::Min(low, hn::LoadU(tag, values + at));
    high = hn::Max(high, hn::LoadU(tag, values + at));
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

int64_t scatter_add(const Scatter& shared, int64_t begin, int64_t end, const Carries& carries) {
  const Scatter s = shared;
  uint16_t* const counts = carries.counts;
  int64_t carried = 0;
  const int64_t row_size = s.width * static_cast<int64_t>(sizeof(float));
  for (int64_t row = begin; row < end; ++row) {
    if (row + kRowsAhead < end) {
      const int64_t coming = s.ids[row + kRowsAhead];
      if (coming >= s.first_id && coming < s.end_id) {
        prefetch_row(s.sums + coming * s.width, row_size);
        prefetch_row(s.rows + (row + kRowsAhead) * s.width, row_size);
      }
    }
    const int64_t id = s.ids[row];
    if (id < s.first_id || id >= s.end_id) continue;
    const float* source = s.rows + row * s.width;
    float* sum = s.sums + id * s.width;
    int64_t at = 0;
    for (; at + kLanes <= s.width; at += kLanes) {
      store(load(sum + at) + load(source + at), sum + at);
    }
    for (; at < s.width; ++at) sum[at] += source[at];
    if (counts == nullptr || HWY_LIKELY(++counts[id] < kLongestSum)) continue;
    std::memcpy(carries.rows + carried * s.width, sum, row_size);
    std::memset(sum, 0, row_size);
    counts[id] = 0;
    carries.ids[carried++] = id;
  }
  return carried;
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

// Sums `Count` vectors of columns in registers. Meanwhile it fetches those of the coming rows.
template <int64_t Count, class T>
HWY_INLINE void sum_columns(const Bags& b, const Entries& entries, int64_t column, float* sums) {
  constexpr int64_t kBytes = Count * kLanes * sizeof(T);
  const T* table = static_cast<const T*>(b.table) + column;
  V totals[Count];
#pragma GCC unroll 8
  for (V& sum : totals) sum = zeros();
  for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
    if (entry + kRowsAhead < entries.last_known) {
      const auto* coming =
          reinterpret_cast<const char*>(table + b.row(entry + kRowsAhead) * b.width);
#pragma GCC unroll 8
      for (int64_t at = 0; at < kBytes; at += 64) prefetch_line(coming + at);
    }
    const T* row = table + b.row(entry) * b.width;
    const V weight = splat(b.weights == nullptr ? 1 : b.weights[entry]);
#pragma GCC unroll 8
    for (int64_t v = 0; v < Count; ++v) {
      totals[v] = hn::MulAdd(weight, load_row(row + v * kLanes), totals[v]);
    }
  }
#pragma GCC unroll 8
  for (int64_t v = 0; v < Count; ++v) {
    store(totals[v] * splat(entries.factor), sums + column + v * kLanes);
  }
}

// The columns from `column` up to `end`, which are all or at least a vector's worth.
template <class T, int64_t Count = 8>
HWY_INLINE void sum_bag(const Bags& b, const Entries& entries, int64_t column, int64_t end,
                        float* sums) {
  for (; column + Count * kLanes <= end; column += Count * kLanes) {
    sum_columns<Count, T>(b, entries, column, sums);
  }
  if constexpr (Count > 1) {
    sum_bag<T, Count / 2>(b, entries, column, end, sums);
  } else if (column < end && end > kLanes) {
    sum_columns<1, T>(b, entries, end - kLanes, sums);  // overlaps the columns before it
  } else if (column < end) {
    float totals[kLanes] = {};
    for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
      const T* row = static_cast<const T*>(b.table) + b.row(entry) * b.width;
      const float weight = b.weights == nullptr ? 1 : b.weights[entry];
      for (int64_t i = 0; i < end; ++i) totals[i] += weight * static_cast<float>(row[i]);
    }
    for (int64_t i = 0; i < end; ++i) sums[i] = totals[i] * entries.factor;
  }
}

// Adds up its runs of kLongestSum entries in double precision, a strip of columns at a time.
template <class T>
HWY_NOINLINE void sum_long_bag(const Bags& b, const Entries& entries, float* sums) {
  constexpr int64_t kStrip = 256;
  const double divisor = b.is_mean ? static_cast<double>(entries.end - entries.begin) : 1;
  for (int64_t column = 0, end = 0; column < b.width; column = end) {
    end = b.width - column < 2 * kStrip ? b.width : column + kStrip;
    double totals[2 * kStrip] = {};
    for (int64_t first = entries.begin; first < entries.end; first += kLongestSum) {
      const Entries run{first, HWY_MIN(first + kLongestSum, entries.end), entries.last_known, 1};
      sum_bag<T>(b, run, column, end, sums);
      for (int64_t i = column; i < end; ++i) totals[i - column] += sums[i];
    }
    for (int64_t i = column; i < end; ++i)
      sums[i] = static_cast<float>(totals[i - column] / divisor);
  }
}

template <class T>
HWY_INLINE void sum_bags_of(const Bags& shared, int64_t begin, int64_t end, float* sums) {
  const Bags b = shared;
  for (int64_t bag = begin; bag < end; ++bag, sums += b.width) {
    Entries entries{b.start(bag), b.start(bag + 1), b.start(end), 1};
    if (b.is_mean && entries.end > entries.begin) {
      entries.factor = 1 / static_cast<float>(entries.end - entries.begin);
    }
    if (HWY_UNLIKELY(entries.end - entries.begin > kLongestSum)) {
      sum_long_bag<T>(shared, Entries(entries), sums);
    } else {
      sum_bag<T>(b, entries, 0, b.width, sums);
    }
  }
}

void sum_bags(const Bags& bags, int64_t begin, int64_t end, float* sums) {
  bags.is_half ? sum_bags_of<Half>(bags, begin, end, sums)
               : sum_bags_of<float>(bags, begin, end, sums);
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
