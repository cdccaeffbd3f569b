// Which keys each query of an attention sees.
#pragma once

#include <tuple>

#include "attention/settings.hpp"
#include "compute/walk.hpp"
#include "simd/attention.hpp"

namespace opdock::cpu {

struct KeyRange {
  int64_t first;
  int64_t end;
  const float* bias;  // from key 0 on, or null
};

class KeyRanges {
 public:
  KeyRanges(const RunContext& c, const AttentionSettings& settings)
      : c_(c),
        settings_(settings),
        queries_(settings.of(c, kQueries).length),
        keys_(settings.of(c, kKeys).length) {
    if (c.has_input(kMask)) mask_strides_ = broadcast_strides(c.input(kMask).shape(), 4);
  }

  // `previous` is the range of any other query of that sample, or null.
  void look(int64_t sample, int64_t head, int64_t index, KeyRange& query,
            const KeyRange* previous) const {
    constexpr int64_t kFar = int64_t{1} << 60;
    const auto of_sample = [&](int input) {
      return std::clamp(c_.input(input).integer(c_.input(input).count() == 1 ? 0 : sample), -kFar,
                        kFar);
    };
    const int64_t counted = c_.has_input(kKeyCounts) ? of_sample(kKeyCounts) : keys_;
    int64_t position = index + (c_.has_input(kKeyCounts) ? counted - queries_ : 0);
    if (c_.has_input(kFirstPositions)) position = index + of_sample(kFirstPositions);
    std::tie(query.first, query.end) = settings_.seen_keys(
        position, counted, c_.has_input(kMask) ? c_.input(kMask).dim(-1) : keys_);
    query.bias = c_.in<float>(kMask);
    if (query.bias == nullptr) return;
    query.bias += sample * mask_strides_[0] + head * mask_strides_[1] + index * mask_strides_[2];
    if (previous != nullptr && previous->bias == query.bias && settings_.left < 0 &&
        settings_.right < 0) {
      query.first = previous->first;
      query.end = previous->end;
      return;
    }
    int64_t end = query.end;
    while (end > query.first && query.bias[end - 1] <= kHidingBias) --end;
    if (end == query.first) return;  // all are hidden alike, and so share the weight
    query.end = end;
    while (query.bias[query.first] <= kHidingBias) ++query.first;
  }

 private:
  const RunContext& c_;
  const AttentionSettings& settings_;
  int64_t queries_;
  int64_t keys_;
  Shape mask_strides_;
};

}  // namespace opdock::cpu
