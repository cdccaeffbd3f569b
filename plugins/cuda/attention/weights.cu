#include "attention/weights.hpp"

#include "compute/float_list.hpp"
#include "compute/row_teams.hpp"
#include "opdock/cuda/divider.hpp"
#include "opdock/cuda/indices.hpp"

namespace opdock::cuda {
namespace {

// Which keys each query sees, and what is added to its scores.
class Masks {
 public:
  struct Query {
    int64_t first;
    int64_t end;
    int64_t in_mask;
  };

  Masks(const RunContext& c, const AttentionSettings& settings)
      : settings_(settings),
        queries_(settings.of(c, kQueries).length),
        keys_(settings.of(c, kKeys).length),
        covered_(c.has_input(kMask) ? c.input(kMask).dim(-1) : keys_),
        mask_(FloatList::input(c, kMask)),
        key_counts_(c.has_input(kKeyCounts) ? index_list(c.input(kKeyCounts)) : IndexList{}),
        first_positions_(c.has_input(kFirstPositions) ? index_list(c.input(kFirstPositions))
                                                      : IndexList{}) {
    if (!c.has_input(kMask)) return;
    const Shape mask = Shape::filled(4 - c.input(kMask).rank(), 1).append(c.input(kMask).shape());
    for (int axis = 0; axis < 3; ++axis)
      strides_[axis] = mask[axis] == 1 ? 0 : mask.count(axis + 1);
  }

  __device__ const AttentionSettings& settings() const { return settings_; }
  __host__ __device__ int64_t keys() const { return keys_; }

  __device__ Query of(int64_t sample, int64_t head, int64_t index) const {
    const int64_t counted = of_sample(key_counts_, sample, keys_);
    const int64_t start =
        of_sample(first_positions_, sample, key_counts_.data != nullptr ? counted - queries_ : 0);
    const auto [first, end] = settings_.seen_keys(start + index, counted, covered_);
    return {first, end, sample * strides_[0] + head * strides_[1] + index * strides_[2]};
  }

  __device__ float apply(const Query& query, int64_t key, float score) const {
    if (key < query.first || key >= query.end) return -INFINITY;
    if (settings_.softcap > 0) score = settings_.softcap * tanhf(score / settings_.softcap);
    if (mask_.data == nullptr) return score;
    // As on the CPU, a NaN in a hidden key stays out of the result.
    constexpr float kHides = -1e30F;
    if (mask_.dtype == DType::boolean)
      return static_cast<const bool*>(mask_.data)[query.in_mask + key] ? score : -INFINITY;
    const float term = mask_[query.in_mask + key];
    return term < kHides ? term : score + term;
  }

 private:
  __device__ static int64_t of_sample(const IndexList& list, int64_t sample, int64_t otherwise) {
    constexpr int64_t kFar = int64_t{1} << 60;
    return list.data == nullptr ? otherwise
                                : max(-kFar, min(list[list.count == 1 ? 0 : sample], kFar));
  }

  AttentionSettings settings_;
  int64_t queries_;
  int64_t keys_;
  int64_t covered_;
  FloatList mask_;  // or bools
  int64_t strides_[3] = {};
  IndexList key_counts_;
  IndexList first_positions_;
};

struct ScoreRows {
  RowTeams teams;
  Divider queries;
  Divider heads;
  float scale;
  const float* factor;
};

// Each thread reads back only the scores that it has written itself.
template <class T>
__global__ void attention_weights_kernel(ScoreRows rows, const __grid_constant__ Masks masks,
                                         AttentionPart part) {
  const float scale = rows.scale * (rows.factor != nullptr ? *rows.factor : 1);
  for (const int64_t row : rows.teams.rows()) {
    const int64_t start = rows.teams.start(row, part.pitch);
    const StridedRange keys = rows.teams.items(row);
    const auto [plane, index] = rows.queries.divide(keys.last == 0 ? 0 : row);
    const auto [sample, head] = rows.heads.divide(plane);
    const Masks::Query query = masks.of(part.first_sample + sample, head, part.first_query + index);
    float* scores = part.scores + start;

    float peak = -INFINITY;
    for (const int64_t key : keys)
      peak = fmaxf(peak, scores[key] = masks.apply(query, key, scale * scores[key]));
    peak = rows.teams.reduce(peak, Larger{});
    if (peak == -INFINITY) peak = 0;  // so that a query that sees no key has the sum 0
    float sum = 0;
    float along = 0;
    for (const int64_t key : keys) {
      sum += scores[key] = expf(scores[key] - peak);
      if (part.slopes != nullptr) along += scores[key] * part.slopes[start + key];
    }
    sum = rows.teams.reduce(sum);
    if (part.slopes != nullptr) along = rows.teams.reduce(along) / sum;

    const bool gives_zeros = masks.settings().gives_zeros(sum, masks.keys());
    const float inverse = 1 / sum;
    for (const int64_t key : keys) {
      const float weight = gives_zeros ? 0 : scores[key] * inverse;
      static_cast<T*>(part.weights)[start + key] = narrow<T>(weight);
      if (part.slopes == nullptr) continue;
      static_cast<T*>(part.score_slopes)[start + key] =
          narrow<T>(gives_zeros ? 0 : weight * (part.slopes[start + key] - along) * scale);
    }
  }
}

}  // namespace

void find_weights(const RunContext& c, const AttentionSettings& settings,
                  const AttentionPart& part) {
  const Heads q = settings.of(c, kQueries);
  const Masks masks(c, settings);
  const ScoreRows rows{RowTeams(part.samples * q.count * part.queries, masks.keys()),
                       Divider(part.queries), Divider(q.count),
                       q.size == 0 ? 0 : settings.scale_for(q.size),
                       c.has_input(kFactor) ? in<float>(c, kFactor) : nullptr};
  visit_floats(c.input(kQueries).dtype(), [&]<class T>(T) {
    launch(c, attention_weights_kernel<T>, rows.teams.blocks(c), rows, masks, part);
  });
}

}  // namespace opdock::cuda
