// Means and variances that stay accurate where the mean is far larger than the spread. They are
// summed about a value of the data, so equal values have exactly their own mean, and no spread.
#pragma once

#include <cmath>

#include "simd/rows.hpp"

namespace opdock::cpu {

struct Moments {
  double count = 0;
  double mean = 0;
  double squares = 0;  // the sum of (x - mean)^2

  static Moments from(const Deviations& sums, float centre, int64_t samples) {
    const auto n = static_cast<double>(samples);
    const double offset = sums.sum / n;
    const double squares = sums.squares - offset * sums.sum;
    return {n, centre + offset, squares < 0 ? 0 : squares};
  }

  // Takes in those of more samples.
  void merge(const Moments& other) {
    const double distance = other.mean - mean;
    const double share = other.count / (count + other.count);
    squares += other.squares + distance * distance * count * share;
    mean += distance * share;
    count += other.count;
  }

  double variance() const { return count > 0 ? squares / count : 0; }
  // The mean as the sum of two floats, for loops to subtract one after the other.
  float centre() const { return static_cast<float>(mean); }
  float remainder() const { return static_cast<float>(mean - centre()); }
};

// Whether a mean that has been saved as a float may have lost a part that shows in the result.
inline bool needs_remainder(float mean, float inverse_deviation) {
  return std::abs(mean) * inverse_deviation > 64;
}

// In double precision throughout: for a few values, and where a float does not hold their squares.
inline Moments exact_moments(const float* x, int64_t stride, int64_t count) {
  Deviations sums{};
  for (int64_t i = 0; i < count; ++i) {
    const double distance = double{x[i * stride]} - x[0];
    sums = {sums.sum + distance, sums.squares + distance * distance};
  }
  return Moments::from(sums, x[0], count);
}

inline Moments moments_of(const RowLoops& loops, const float* x, int64_t count) {
  if (count <= 8) return count == 0 ? Moments() : exact_moments(x, 1, count);
  float centre = (x[0] / 4 + x[count / 4] / 4) + (x[count / 2] / 4 + x[count - 1] / 4);
  Deviations sums = loops.deviations(x, centre, count);
  if (!std::isfinite(sums.squares)) return exact_moments(x, 1, count);
  const Moments first = Moments::from(sums, centre, count);
  // Nearly always the guess is within a deviation of the mean, and then no digit has cancelled.
  if (sums.squares <= 2 * first.squares) return first;
  centre = first.centre();
  sums = loops.deviations(x, centre, count);
  return Moments::from(sums, centre, count);
}

}  // namespace opdock::cpu
