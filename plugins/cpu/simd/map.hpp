// The form of every elementwise vector loop.
#pragma once

#include <cstdint>

namespace opdock::cpu {

// Computes `count` elements of each output from those of the inputs. An output may be an input, and
// a null one is left out.
template <class Settings>
using MapLoop = void (*)(const Settings& settings, const float* const* inputs,
                         float* const* outputs, int64_t count);

// The settings of loops that need up to four numbers.
struct Scalars {
  float a = 0;
  float b = 0;
  float c = 0;
  float d = 0;
};

using ScalarLoop = MapLoop<Scalars>;

}  // namespace opdock::cpu
