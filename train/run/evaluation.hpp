// A model's metrics on data that it does not train on.
#pragma once

#include "train/data/part_cache.hpp"
#include "train/run/replica.hpp"

namespace opdock::train {

// The area under the ROC curve. It is exact for a million examples. Beyond that, neighbouring
// scores count as ties, so that its memory stays level.
class AreaUnderCurve {
 public:
  void add(float score, bool is_positive);
  // Nothing unless it has seen both kinds.
  std::optional<double> value();

 private:
  struct Bin {
    float score;
    uint32_t negatives;
    uint32_t positives;
  };

  // Joins equal scores, and others while a bin has no more than that many examples.
  void merge(int64_t most_examples);

  std::vector<Bin> bins_;
  int64_t count_ = 0;
};

// The cache may be null.
Metrics evaluate(Replica& replica, const Dataset& dataset, PartCache* cache, int64_t batch_size,
                 int workers);

}  // namespace opdock::train
