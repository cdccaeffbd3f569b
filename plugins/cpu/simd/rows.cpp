#include "simd/rows.hpp"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "simd/rows.cpp"
#include <hwy/foreach_target.h>

#include "simd/functions-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace opdock::cpu::HWY_NAMESPACE {
namespace {

// Adds up term(x, y) in four chains, which hides the latency of addition and loses less precision.
template <class Term>
HWY_INLINE float sum_run(const float* x, const float* y, int64_t count, const Term& term) {
  V sums[4] = {zeros(), zeros(), zeros(), zeros()};
  int64_t at = 0;
  for (; at + 4 * kLanes <= count; at += 4 * kLanes) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < 4; ++i) {
      sums[i] = sums[i] + term(load(x + at + i * kLanes), load(y + at + i * kLanes));
    }
  }
  for (; at + kLanes <= count; at += kLanes) sums[0] = sums[0] + term(load(x + at), load(y + at));
  if (const int64_t rest = count - at; rest > 0) {
    sums[1] = sums[1] + hn::IfThenElseZero(first_lanes(rest), term(load_first(x + at, rest),
                                                                   load_first(y + at, rest)));
  }
  return total((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

// Each chain takes at most 512 terms, and then the runs are added in double precision.
constexpr int64_t kRun = 2048 * kLanes;

template <class Term>
HWY_INLINE float sum_terms(const float* x, const float* y, int64_t count, const Term& term) {
  if (count <= kLanes) {
    return total(
        hn::IfThenElseZero(first_lanes(count), term(load_first(x, count), load_first(y, count))));
  }
  if (HWY_LIKELY(count <= kRun)) return sum_run(x, y, count, term);
  double sum = 0;
  for (int64_t at = 0; at < count; at += kRun)
    sum += sum_run(x + at, y + at, HWY_MIN(kRun, count - at), term);
  return static_cast<float>(sum);
}

struct First {
  HWY_INLINE V operator()(V x, V) const { return x; }
};
struct PlainProduct {
  HWY_INLINE V operator()(V x, V y) const { return x * y; }
};
struct CentredProduct {
  V x_centre;
  V y_centre;
  HWY_INLINE V operator()(V x, V y) const { return (x - x_centre) * (y - y_centre); }
};
struct SquaredDifference {
  HWY_INLINE V operator()(V x, V y) const { return (x - y) * (x - y); }
};

HWY_INLINE float sum(const float* x, int64_t count) { return sum_terms(x, x, count, First()); }

float dot(const float* x, float x_centre, const float* y, float y_centre, int64_t count) {
  return sum_terms(x, y, count, CentredProduct{splat(x_centre), splat(y_centre)});
}

void dot_rows(const float* x, const float* y, int64_t rows, int64_t columns, float* sums) {
  for (int64_t row = 0; row < rows; ++row, x += columns, y += columns)
    sums[row] = sum_terms(x, y, columns, PlainProduct());
}

float squared_distance(const float* x, const float* y, int64_t count) {
  return sum_terms(x, y, count, SquaredDifference());
}

Deviations deviations(const float* x, float centre, int64_t count) {
  const V middle = splat(centre);
  Deviations result{};
  for (int64_t at = 0; at < count;) {
    V sums[4] = {zeros(), zeros(), zeros(), zeros()};
    V squares[4] = {zeros(), zeros(), zeros(), zeros()};
    const auto take = [&](int64_t chain, V distance) HWY_ATTR {
      sums[chain] = sums[chain] + distance;
      squares[chain] = hn::MulAdd(distance, distance, squares[chain]);
    };
    const int64_t end = HWY_MIN(at + kRun, count);
    for (; at + 4 * kLanes <= end; at += 4 * kLanes) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < 4; ++i) take(i, load(x + at + i * kLanes) - middle);
    }
    for (; at + kLanes <= end; at += kLanes) take(0, load(x + at) - middle);
    if (at < end) {
      take(1, hn::IfThenElseZero(first_lanes(end - at), load_first(x + at, end - at) - middle));
      at = end;
    }
    result.sum += total((sums[0] + sums[1]) + (sums[2] + sums[3]));
    result.squares += total((squares[0] + squares[1]) + (squares[2] + squares[3]));
  }
  return result;
}

HWY_INLINE V load_tail_for_max(const float* x, int64_t count) {
  return hn::IfThenElse(first_lanes(count), load_first(x, count), splat(-kInfinity));
}

HWY_INLINE V any_larger(V x, V y) { return hn::Max(x, y); }

template <V (*Larger)(V, V)>
HWY_INLINE V lane_maxima(const float* x, int64_t count) {
  if (count <= kLanes) return load_tail_for_max(x, count);
  V peaks[4] = {splat(-kInfinity), splat(-kInfinity), splat(-kInfinity), splat(-kInfinity)};
  int64_t at = 0;
  for (; at + 4 * kLanes <= count; at += 4 * kLanes) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < 4; ++i) peaks[i] = Larger(peaks[i], load(x + at + i * kLanes));
  }
  for (; at + kLanes <= count; at += kLanes) peaks[0] = Larger(peaks[0], load(x + at));
  if (at < count) peaks[1] = Larger(peaks[1], load_tail_for_max(x + at, count - at));
  return Larger(Larger(peaks[0], peaks[1]), Larger(peaks[2], peaks[3]));
}

HWY_INLINE float max(const float* x, int64_t count) {
  const V peaks = lane_maxima<larger>(x, count);
  if (!hn::AllFalse(kTag, hn::IsNaN(peaks))) return std::numeric_limits<float>::quiet_NaN();
  return hn::GetLane(hn::MaxOfLanes(kTag, peaks));
}

template <float (*Reduce)(const float*, int64_t)>
void along_rows(const float* x, int64_t rows, int64_t columns, float* y) {
  for (int64_t row = 0; row < rows; ++row) y[row] = Reduce(x + row * columns, columns);
}

HWY_INLINE V plus(V x, V y) { return x + y; }

// Takes the rows four at a time. Narrow ones stay in the cache while each vector of columns is
// finished in a register. Wide ones are swept from end to end, as prefetching wants it.
template <V (*Combine)(V, V)>
void down_columns(const float* x, int64_t stride, int64_t rows, int64_t columns, float* y) {
  // Short rows that follow each other are first taken kLanes at a time, which fills whole vectors.
  constexpr int64_t kShortRow = 16;
  if (kLanes > 1 && stride == columns && columns < kShortRow && columns % kLanes != 0 &&
      rows >= 8 * kLanes) {
    float folded[2 * kLanes * kShortRow];
    const int64_t width = kLanes * columns;
    down_columns<Combine>(x, width, rows / kLanes, width, folded);
    std::copy(x + rows / kLanes * width, x + rows * columns, folded + width);
    return down_columns<Combine>(folded, columns, kLanes + rows % kLanes, columns, y);
  }
  const int64_t sweep = columns <= 64 ? rows : 8;
  for (int64_t first = 0; first < rows; first += sweep) {
    const int64_t end = HWY_MIN(first + sweep, rows);
    for_each_vector(columns, [&](int64_t column, auto lanes) HWY_ATTR {
      const auto at = [&](int64_t row) HWY_ATTR { return lanes.read(x + row * stride + column); };
      V result = first == 0 ? at(0) : lanes.read(y + column);
      int64_t row = HWY_MAX(first, 1);
      for (; row + 4 <= end; row += 4) {
        result = Combine(result,
                         Combine(Combine(at(row), at(row + 1)), Combine(at(row + 2), at(row + 3))));
      }
      for (; row < end; ++row) result = Combine(result, at(row));
      lanes.write(result, y + column);
    });
  }
}

void find_largest(const float* x, int64_t rows, int64_t columns, int64_t* positions) {
  // Only the block with the largest value is read again.
  constexpr int64_t kBlock = 512;
  for (int64_t row = 0; row < rows; ++row, x += columns) {
    float peak = max(x, HWY_MIN(kBlock, columns));
    int64_t at = 0;
    for (int64_t next = kBlock; next < columns && !std::isnan(peak); next += kBlock) {
      const float own = max(x + next, HWY_MIN(kBlock, columns - next));
      if (!(own <= peak)) peak = own, at = next;
    }
    for (;; at += kLanes) {
      const V values = at + kLanes <= columns ? load(x + at) : load_first(x + at, columns - at);
      const intptr_t lane =
          hn::FindFirstTrue(kTag, hn::Or(values == splat(peak), hn::IsNaN(values)));
      positions[row] = at + lane;
      if (lane >= 0) break;
    }
  }
}

float largest_magnitude(const float* x, int64_t count) {
  // The bits of magnitudes are in the order of their values, with NaN above infinity.
  const hn::RebindToSigned<Tag> bits;
  auto peaks = hn::Zero(bits);
  for (int64_t at = 0; at < count; at += kLanes) {
    const V next = at + kLanes <= count ? load(x + at) : load_first(x + at, count - at);
    peaks = hn::Max(peaks, hn::BitCast(bits, hn::Abs(next)));
  }
  return hn::GetLane(hn::BitCast(kTag, hn::MaxOfLanes(bits, peaks)));
}

SoftmaxNorm softmax(const float* x, float* y, int64_t count, const float* upcoming) {
  // A NaN need not reach the peak: it reaches the sum, and from there every element.
  const V peak = hn::MaxOfLanes(kTag, lane_maxima<any_larger>(x, count));
  const int64_t whole = count - count % kLanes;
  constexpr int64_t kBlock = 256 * kLanes;  // summed in float; blocks are summed in double
  double sum = 0;
  for (int64_t start = 0; start < whole; start += kBlock) {
    V sums = zeros();
    for (int64_t at = start; at < HWY_MIN(start + kBlock, whole); at += kLanes) {
      __builtin_prefetch(upcoming + at, 0, 2);
      const V power = exp_of_nonpositive(load(x + at) - peak);
      store(power, y + at);
      sums = sums + power;
    }
    sum += total(sums);
  }
  V tail = zeros();
  if (whole < count) {
    tail = exp_of_nonpositive(load_tail_for_max(x + whole, count - whole) - peak);
    sum += total(tail);
  }
  const V factor = splat(1 / static_cast<float>(sum));
  for (int64_t at = 0; at < whole; at += kLanes) store(load(y + at) * factor, y + at);
  if (whole < count) store_first(tail * factor, y + whole, count - whole);
  return {hn::GetLane(peak), static_cast<float>(sum)};
}

const RowLoops& table() {
  static constexpr RowLoops kLoops{.sums = {along_rows<sum>, down_columns<plus>},
                                   .maxima = {along_rows<max>, down_columns<larger>},
                                   .sum = sum,
                                   .largest_magnitude = largest_magnitude,
                                   .dot = dot,
                                   .dot_rows = dot_rows,
                                   .squared_distance = squared_distance,
                                   .deviations = deviations,
                                   .find_largest = find_largest,
                                   .softmax = softmax};
  return kLoops;
}

}  // namespace
}  // namespace opdock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opdock::cpu {
HWY_EXPORT(table);
const RowLoops& row_loops() { return HWY_DYNAMIC_DISPATCH(table)(); }
}  // namespace opdock::cpu
#endif
