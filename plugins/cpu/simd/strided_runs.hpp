// Loops between a dense run and every stride-th element of a row, as one tap of a window needs
// them. Strides of 1 and 2 have vectors. No element past the last of the run is touched.
#pragma once

#include <cstdint>

namespace opdock::cpu {

struct StridedRunLoops {
  // run[i] = row[i stride]
  void (*take)(const float* row, int64_t stride, float* run, int64_t count);
  // run[i] += row[i stride]
  void (*add)(const float* row, int64_t stride, float* run, int64_t count);
  // Where row[i stride] is above peaks[i] or is NaN, or places[i] is negative, it becomes the peak,
  // and first + i stride becomes the place.
  void (*raise)(const float* row, int64_t stride, int32_t first, float* peaks, int32_t* places,
                int64_t count);
  // row[i stride] += run[i]
  void (*spread)(const float* run, float* row, int64_t stride, int64_t count);
};

const StridedRunLoops& strided_run_loops();

}  // namespace opdock::cpu
