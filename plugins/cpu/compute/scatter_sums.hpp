// Sums of the rows that have the same id, which stay accurate however many rows that is.
#pragma once

#include "opdock/kernel.hpp"
#include "simd/segments.hpp"

namespace opdock::cpu {

class ScatterSums {
 public:
  // Takes the scratch memory that `workers` threads need for scatters of this size.
  ScatterSums(const RunContext& c, const Scatter& size, int64_t workers);

  // Sets the scatter's sums from its rows in [begin, end), on this thread.
  void run(Scatter scatter, int64_t begin, int64_t end, int64_t worker) const;

 private:
  int64_t counts_each_ = 0;
  int64_t carries_each_;
  Carries all_;
};

// Sets all the sums, on all threads.
void sum_by_id(const RunContext& c, const Scatter& all);

}  // namespace opdock::cpu
