// Standardising the rows of a matrix, which is the work of LayerNorm, RMSNorm and InstanceNorm.
#pragma once

#include "compute/float_list.hpp"
#include "elementwise/array.hpp"

namespace opdock::cuda {

struct RowNorm {
  float epsilon;
  bool is_centred = true;
  // With 0, a scale and a bias belong to each column. Otherwise they belong to each row, and repeat
  // after so many.
  int64_t channels = 0;
  FloatList scale;  // each list may be absent
  FloatList bias;
  FloatList means;
  FloatList deviations;
  FloatList inverse_deviations;
};

// `x` and `y` have two axes, and may be the same. It writes the three lists of statistics.
void normalise_rows(const RunContext& c, const RowNorm& norm, const Array& x, const Array& y);

// For centred rows. It reads `deviations` if they are float32, and takes all else anew from `x`.
void differentiate_rows(const RunContext& c, const RowNorm& norm, const Array& x, const Array& dy,
                        const Array& dx, const FloatList& dscale, const FloatList& dbias);

}  // namespace opdock::cuda
