// Windows that slide over one channel's plane. The plane is first dealt into phases, one for each
// remainder of the two strides and with the padding in place. Each tap is then one offset, and the
// whole output is one long vector loop, in which a few columns between the rows are wasted.
#pragma once

#include <cstdint>

namespace opdock::cpu {

// The loops may read and write this many elements past the count that they are given.
inline constexpr int64_t kPlaneSlack = 64;

// Where a plane lies in its phases. Pixels that are past their ends are left out.
struct PlaneLayout {
  struct Axis {
    int64_t size;
    int64_t stride;
    int64_t head;    // the padding before it
    int64_t length;  // of each phase
  };
  Axis down;
  Axis across;

  int64_t phase_size() const { return down.length * across.length; }
};

struct PlaneTaps {
  const int64_t* offsets;
  int64_t count;
};

struct PlaneLoops {
  // This leaves the padding as it is.
  void (*split)(const float* plane, const PlaneLayout& layout, float* phases);
  // The reverse, with 0 for the pixels that were left out.
  void (*join)(const float* phases, const PlaneLayout& layout, float* plane);
  // y[i] = start + the sum of weights[t] x[i + offsets[t]]
  void (*correlate)(const float* x, PlaneTaps taps, const float* weights, float start, float* y,
                    int64_t count);
  // dx[i] = the sum of dy[i + offsets[t]] where y[i + offsets[t]] is x[i]
  void (*sum_where_equal)(const float* x, const float* y, const float* dy, PlaneTaps taps,
                          float* dx, int64_t count);
  // sums[t] = the sum of dy[i] x[i + offsets[t]] where mask[i] is not 0
  void (*weigh_taps)(const float* x, PlaneTaps taps, const float* dy, const float* mask,
                     int64_t count, float* sums);
};

const PlaneLoops& plane_loops();

}  // namespace opdock::cpu
