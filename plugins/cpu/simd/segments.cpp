#include "simd/segments.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/segments.cpp"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {
namespace {

// How far ahead rows are fetched, in floats: enough to cover the latency of memory.
constexpr int64_t kLookahead = 1024;

HWY_INLINE void prefetch_row(const float* row, int64_t width) {
  for (int64_t at = 0; at < HWY_MIN(width, kLookahead); at += kFloatsPerLine)
    __builtin_prefetch(row + at);
}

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
  if (indices.is_wide)
    return find_range_of(static_cast<const int64_t*>(indices.data), indices.count, least, most);
  find_range_of(static_cast<const int32_t*>(indices.data), indices.count, least, most);
}

void scatter_add(const Scatter& shared, int64_t begin, int64_t end) {
  const Scatter s = shared;
  const int64_t ahead = HWY_MIN(HWY_MAX(kLookahead / s.width, 1), 32);
  for (int64_t row = begin; row < end; ++row) {
    if (row + ahead < end) {
      const int64_t coming = s.ids[row + ahead];
      if (coming >= s.first_id && coming < s.end_id) {
        prefetch_row(s.sums + coming * s.width, s.width);
        prefetch_row(s.rows + (row + ahead) * s.width, s.width);
      }
    }
    const int64_t id = s.ids[row];
    if (id < s.first_id || id >= s.end_id) continue;
    const float* source = s.rows + row * s.width;
    float* sum = s.sums + id * s.width;
    int64_t at = 0;
    for (; at + kLanes <= s.width; at += kLanes)
      store(load(sum + at) + load(source + at), sum + at);
    for (; at < s.width; ++at) sum[at] += source[at];
  }
}

const SegmentLoops& table() {
  static constexpr SegmentLoops kLoops{find_range, scatter_add};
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
