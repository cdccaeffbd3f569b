#include "tests/plugins/exact_values.hpp"

#include "tests/plugins/cuda/cuda_bench.hpp"

namespace opdock::test {

TEST_CASE_FIXTURE(CudaBench, "long sums stay accurate") {
  ExactValues(*this, options).check_long_sums(120'000);
  ExactValues(*this, options).check_long_scatter(120'000);
}

TEST_CASE_FIXTURE(CudaBench, "values that float32 easily spoils are exact") {
  ExactValues values(*this, options);
  values.check_rows_of_weight_zero();
  values.check_ignored_pixels();
  values.check_cosines();
  values.check_casts_from_float64();
  values.check_centred_windows();
  values.check_batch_norm();
}

}  // namespace opdock::test
