#include "simd/selection.hpp"

#include <algorithm>
#include <numeric>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/selection.cpp"
#include <hwy/foreach_target.h>

#include "simd/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToSigned<Tag> kKeyTag;
using Keys = hn::Vec<hn::RebindToSigned<Tag>>;

// So many candidates are ranked by comparing each with all, which takes no branch.
constexpr int64_t kMostRanked = 256;

// Integers in the order of the values, with one for both zeros. None is INT32_MIN.
HWY_INLINE Keys keys_of(V x) {
  const Keys size = hn::BitCast(kKeyTag, hn::Abs(x));
  const Keys key = hn::IfThenElse(hn::RebindMask(kKeyTag, x < zeros()), hn::Neg(size), size);
  return hn::IfThenElse(hn::RebindMask(kKeyTag, hn::IsNaN(x)), hn::Set(kKeyTag, INT32_MAX), key);
}

void find_in_columns(const float* x, int64_t stride, int64_t rows, int64_t columns,
                     int64_t* found) {
  constexpr int64_t kMostRows = int64_t{1} << 30;  // that an int32 counts
  int32_t peaks[kMostSearchedColumns];
  int32_t places[kMostSearchedColumns];
  const int64_t padded = (columns + kLanes - 1) / kLanes * kLanes;
  std::fill_n(peaks, padded, INT32_MIN);
  for (int64_t first = 0; first < rows; first += kMostRows) {
    std::fill_n(places, padded, -1);
    const int64_t count = HWY_MIN(kMostRows, rows - first);
    for (int64_t row = 0; row < count; row += 8) {
      for_each_vector(columns, [&](int64_t column, auto lanes) HWY_ATTR {
        Keys peak = hn::LoadU(kKeyTag, peaks + column);
        Keys place = hn::LoadU(kKeyTag, places + column);
        for (int64_t r = row; r < HWY_MIN(row + 8, count); ++r) {
          const Keys key = keys_of(lanes.read(x + (first + r) * stride + column));
          place = hn::IfThenElse(key > peak, hn::Set(kKeyTag, static_cast<int32_t>(r)), place);
          peak = hn::Max(peak, key);
        }
        hn::StoreU(peak, kKeyTag, peaks + column);
        hn::StoreU(place, kKeyTag, places + column);
      });
    }
    for (int64_t i = 0; i < columns; ++i) found[i] = places[i] < 0 ? found[i] : first + places[i];
  }
}

// How many of the keys, which are padded to whole vectors, are above `key`.
HWY_INLINE int64_t rank_of(int32_t key, const int32_t* keys, int64_t count) {
  size_t above = 0;
  for (int64_t at = 0; at < count; at += kLanes)
    above += hn::CountTrue(kKeyTag, hn::LoadU(kKeyTag, keys + at) > hn::Set(kKeyTag, key));
  return static_cast<int64_t>(above);
}

// A key that at least k of them reach, and not many more: the k-th of the maxima of `groups`
// groups.
HWY_INLINE int32_t threshold_for(const int32_t* keys, int64_t count, int64_t k, int64_t groups,
                                 int32_t* maxima) {
  std::copy_n(keys, groups, maxima);
  for (int64_t at = groups, group = 0; at < count; at += kLanes) {
    hn::StoreU(hn::Max(hn::LoadU(kKeyTag, maxima + group), hn::LoadU(kKeyTag, keys + at)), kKeyTag,
               maxima + group);
    group = group + kLanes == groups ? 0 : group + kLanes;
  }
  if (groups > kMostRanked / 2) {
    std::nth_element(maxima, maxima + groups - k, maxima + groups);
    return maxima[groups - k];
  }
  int32_t threshold = INT32_MAX;
  for (int64_t i = 0; i < groups; ++i)
    threshold = HWY_MIN(threshold, rank_of(maxima[i], maxima, groups) < k ? maxima[i] : INT32_MAX);
  return threshold;
}

void find_top(const float* x, int64_t count, int64_t k, const Candidates& memory) {
  int32_t* const keys = memory.keys;
  int64_t* const positions = memory.positions;
  int64_t* const order = memory.order;
  for_each_vector(count, [&](int64_t at, auto lanes) HWY_ATTR {
    const auto exists = hn::FirstN(kKeyTag, static_cast<size_t>(lanes.count));
    hn::StoreU(hn::IfThenElse(exists, keys_of(lanes.read(x + at)), hn::Set(kKeyTag, INT32_MIN)),
               kKeyTag, keys + at);
  });

  // A long line has enough groups that no maximum waits for the store of the one before it.
  const int64_t groups = (HWY_MAX(2 * k, HWY_MIN(count / 32, 64)) + kLanes - 1) / kLanes * kLanes;
  if (count < 2 * groups) {
    std::iota(positions, positions + count, 0);
  } else {
    const int32_t threshold = threshold_for(keys, count, k, groups, keys + count + kLanes);
    int64_t kept = 0;
    for (int64_t at = 0; at < count; at += kLanes) {
      if (rank_of(threshold - 1, keys + at, kLanes) == 0) continue;
      for (int64_t i = at; i < at + kLanes; ++i) {
        const int32_t key = keys[i];
        keys[kept] = key;
        positions[kept] = i;
        kept += key >= threshold ? 1 : 0;
      }
    }
    count = kept;
    std::fill_n(keys + count, kLanes, INT32_MIN);
  }

  if (count <= kMostRanked) {
    uint8_t ties[kMostRanked] = {};
    for (int64_t i = 0; i < count; ++i) {
      const int64_t rank = rank_of(keys[i], keys, count);
      order[rank + ties[rank]++] = positions[i];
    }
    return;
  }
  const auto comes_first = [keys](int64_t a, int64_t b) {
    return keys[a] != keys[b] ? keys[a] > keys[b] : a < b;
  };
  std::iota(order, order + count, 0);
  std::nth_element(order, order + k - 1, order + count, comes_first);
  std::sort(order, order + k, comes_first);
  for (int64_t i = 0; i < k; ++i) order[i] = positions[order[i]];
}

void find_top_abreast(const float* x, int64_t lines, int64_t count, int64_t k, int32_t* order) {
  for_each_vector(lines, [&](int64_t line, auto lanes) HWY_ATTR {
    Keys keys[kShortLine];
    for (int64_t i = 0; i < count; ++i) keys[i] = keys_of(lanes.read(x + i * kLinesAbreast + line));
    const Keys lowest = hn::Set(kKeyTag, INT32_MIN);
    Keys taken = lowest;
    for (int64_t rank = 0; rank < k; ++rank) {
      Keys peak = lowest;
      Keys place = lowest;
      for (int64_t i = 0; i < count; ++i) {
        const Keys index = hn::Set(kKeyTag, static_cast<int32_t>(i));
        keys[i] = hn::IfThenElse(taken == index, lowest, keys[i]);
        place = hn::IfThenElse(keys[i] > peak, index, place);
        peak = hn::Max(peak, keys[i]);
      }
      taken = place;
      hn::StoreU(place, kKeyTag, order + rank * kLinesAbreast + line);
    }
  });
}

const SelectionLoops& table() {
  static constexpr SelectionLoops kLoops{find_in_columns, find_top, find_top_abreast};
  return kLoops;
}

}  // namespace
}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdock::cpu {
HWY_EXPORT(table);
const SelectionLoops& selection_loops() { return HWY_DYNAMIC_DISPATCH(table)(); }
}  // namespace opdock::cpu
#endif
