// What fused kernels do to each result before they store it.
#pragma once

#include <cstdint>
#include <limits>

namespace opdock::cpu {

// Negative values are multiplied by their channel's slope, if there are slopes, or else all are
// brought between the bounds. NaN stays NaN.
struct Activation {
  float least = -std::numeric_limits<float>::infinity();
  float most = std::numeric_limits<float>::infinity();
  const float* slopes = nullptr;

  Activation from(int64_t channel) const {
    return {least, most, slopes == nullptr ? nullptr : slopes + channel};
  }
};

}  // namespace opdock::cpu
