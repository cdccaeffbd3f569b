#include "compute/scatter_sums.hpp"

#include "compute/parallel.hpp"
#include "simd/arithmetic.hpp"

namespace opdock::cpu {

ScatterSums::ScatterSums(const RunContext& c, const Scatter& size, int64_t workers)
    : carries_each_(size.ids.count / kLongestSum) {
  if (carries_each_ == 0) return;
  counts_each_ = round_up(size.end_id, 32);  // so that no two workers share a cache line
  all_ = {c.scratch<uint16_t>(workers * counts_each_),
          c.scratch<float>(workers * carries_each_ * size.width),
          c.scratch<int64_t>(workers * carries_each_)};
}

void ScatterSums::run(Scatter scatter, int64_t begin, int64_t end, int64_t worker) const {
  std::fill(scatter.sums + scatter.first_id * scatter.width,
            scatter.sums + scatter.end_id * scatter.width, 0.0F);
  // The carries are rows like any others, and fewer in each round.
  while (begin < end) {
    Carries own;
    if (end - begin >= kLongestSum) {
      own = {all_.counts + worker * counts_each_,
             all_.rows + worker * carries_each_ * scatter.width, all_.ids + worker * carries_each_};
      std::fill(own.counts + scatter.first_id, own.counts + scatter.end_id, 0);
    }
    end = segment_loops().scatter_add(scatter, begin, end, own);
    begin = 0;
    scatter.rows = own.rows;
    scatter.ids = {own.ids, true, end};
  }
}

// Threads share out the rows, each with sums of its own, if those are small beside the input.
// Otherwise they share out the ids, and each skips the rows of the others.
void sum_by_id(const RunContext& c, const Scatter& all) {
  const int64_t rows = all.ids.count;
  const int64_t size = all.end_id * all.width;
  const int64_t parts = std::clamp<int64_t>(rows * all.width / (4 * kGrain), 1, c.thread_count());
  const bool shares_rows = (parts - 1) * all.end_id * 8 <= rows;
  float* others = shares_rows ? c.scratch<float>((parts - 1) * size) : nullptr;
  const ScatterSums sums(c, all, parts);
  c.parallel_for(parts, 1, [&](int64_t part, int64_t) {
    Scatter own = all;
    if (!shares_rows) {
      own.first_id = all.end_id * part / parts;
      own.end_id = all.end_id * (part + 1) / parts;
    } else if (part > 0) {
      own.sums = others + (part - 1) * size;
    }
    sums.run(own, shares_rows ? rows * part / parts : 0,
             shares_rows ? rows * (part + 1) / parts : rows, part);
  });
  for (int64_t part = 1; shares_rows && part < parts; ++part) {
    parallel_map(c, arithmetic_loops().add.both, {}, {all.sums, others + (part - 1) * size},
                 {all.sums}, size);
  }
}

}  // namespace opdock::cpu
