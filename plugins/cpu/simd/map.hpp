// The form of every elementwise vector loop.
#pragma once

#include <cstdint>

namespace opdock::cpu {

// Computes `count` elements of each output from those of the inputs. An output may be an input, and
// a null one is left out.
template <class Settings>
using MapLoop = void (*)(const Settings& settings, const float* const* inputs,
                         float* const* outputs, int64_t count);

// One operand of a loop over scattered rows: row i starts at base + offsets[i].
template <class T>
struct ScatteredRows {
  T* base = nullptr;
  const int64_t* offsets = nullptr;
};

// A MapLoop over `rows` rows in their order, which fetches the coming ones while it computes.
template <class Settings>
using RowsLoop = void (*)(const Settings& settings, const ScatteredRows<const float>* inputs,
                          const ScatteredRows<float>* outputs, int64_t rows, int64_t width);

// The settings of loops that need up to four numbers.
struct Scalars {
  float a = 0;
  float b = 0;
  float c = 0;
  float d = 0;
};

using ScalarLoop = MapLoop<Scalars>;

}  // namespace opdock::cpu
