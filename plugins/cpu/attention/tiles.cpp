// Attention in tiles of queries and blocks of keys, with a running softmax. The queries of all
// heads that share their keys are the rows of one product.
#include <cmath>

#include "attention/key_ranges.hpp"
#include "compute/gemm.hpp"
#include "compute/parallel.hpp"
#include "inference/panels.hpp"
#include "simd/attention.hpp"
#include "simd/formulas.hpp"
#include "simd/narrowing.hpp"
#include "simd/thin_product.hpp"

namespace opdock::cpu {
namespace {

constexpr int64_t kTileQueries = 48;
constexpr int64_t kWholePanels = 64;  // a multiple of every target's panel
constexpr int64_t kBlockKeys = 8 * kWholePanels;
// So few rows read the keys and values where they lie, as packing would cost more.
constexpr int64_t kMostUnpackedRows = 8;

struct Query : KeyRange {
  float* result;
  RunningSoftmax softmax;
};

class AttentionRun {
 public:
  AttentionRun(const RunContext& c, const AttentionSettings& settings, bool may_round)
      : c_(c),
        settings_(settings),
        q_(settings.of(c, kQueries)),
        k_(settings.of(c, kKeys)),
        v_(settings.of(c, kValues)),
        y_(settings.result(c)),
        group_(q_.count / k_.count),
        rows_(group_ * q_.length),
        packs_(rows_ > kMostUnpackedRows),
        rounds_(packs_ && may_round && product_loops().has_rounded),
        block_(packs_ ? std::clamp(round_up(k_.length, kWholePanels), kWholePanels, kBlockKeys)
                      : kBlockKeys * kTileQueries / kMostUnpackedRows),
        ranges_(c, settings) {}

  void run() const {
    const int64_t pairs = q_.batch * k_.count;
    const int64_t tiles = ceil_div(rows_, kTileQueries);
    const int64_t threads = c_.thread_count();
    // Each part packs the keys again, so there are several only to even out the threads' work.
    const int64_t parts =
        pairs % threads == 0 || pairs > 8 * threads ? 1 : std::min(tiles, threads);
    const int64_t packed = packs_ ? round_up(packed_size(k_.size, k_.length), 16) +
                                        round_up(packed_size(k_.length, v_.size), 16)
                                  : 0;
    const int64_t room =
        packed + kTileQueries * (kBlockKeys + round_up(q_.size, 16) + round_up(v_.size, 16));
    auto* memory = c_.scratch<float>(dim_product(room, threads));
    const int64_t work = (rows_ + 8) * k_.length * (k_.size + v_.size) / parts;
    c_.parallel_for(pairs * parts, rows_per_piece(work / 8),
                    [&](int64_t begin, int64_t end, int worker) {
                      for (int64_t task = begin; task < end; ++task) {
                        const Head head = open_head(task / parts, memory + worker * room);
                        for (int64_t tile = task % parts; tile < tiles; tile += parts)
                          run_tile(head, tile * kTileQueries, memory + worker * room + packed);
                      }
                    });
  }

 private:
  struct Head {
    int64_t sample;
    int64_t number;
    const float* keys;  // in panels, if they are packed
    const float* values;
  };

  Head open_head(int64_t pair, float* memory) const {
    Head head{pair / k_.count, pair % k_.count};
    head.keys = c_.in<float>(kKeys) + k_.offset(head.sample, head.number, 0);
    head.values = c_.in<float>(kValues) + v_.offset(head.sample, head.number, 0);
    if (!packs_) return head;
    float* values = memory + round_up(packed_size(k_.size, k_.length), 16);
    pack(Matrix{head.keys, k_.length, k_.size, k_.stride()}.transposed(), memory);
    pack(Matrix{head.values, v_.length, v_.size, v_.stride()}, values);
    if (rounds_) {
      narrow_panels(format(), memory, k_.size, k_.length, memory);
      narrow_panels(format(), values, v_.length, v_.size, values);
    }
    return {head.sample, head.number, memory, values};
  }

  PanelFormat format() const { return rounds_ ? PanelFormat::rounded : PanelFormat::float32; }
  int64_t in_words(int64_t depth) const { return rounds_ ? ceil_div(depth, 2) : depth; }
  void round_in_place(float* row, int64_t count) const {
    if (rounds_ && count > 0) narrowing_loops().round_row(row, count, row);
  }

  void run_tile(const Head& head, int64_t first_row, float* memory) const {
    const int64_t rows = std::min(kTileQueries, rows_ - first_row);
    float* scores = memory;
    float* scaled = scores + kTileQueries * kBlockKeys;
    float* sums = scaled + kTileQueries * round_up(q_.size, 16);
    const float scale = whole_scale(c_, settings_, q_.size);
    std::array<Query, kTileQueries> queries;
    int64_t first = k_.length;
    int64_t end = 0;
    for (int64_t r = 0; r < rows; ++r) {
      const int64_t own = head.number * group_ + (first_row + r) % group_;
      const int64_t index = (first_row + r) / group_;
      Query& query = queries[r];
      ranges_.look(head.sample, own, index, query, r > 0 ? &queries[r - 1] : nullptr);
      query.result = c_.out<float>(0) + y_.offset(head.sample, own, index);
      query.softmax = {-std::numeric_limits<float>::infinity(), 0};
      map(times_, {scale}, {c_.in<float>(kQueries) + q_.offset(head.sample, own, index)},
          {scaled + r * q_.size}, q_.size);
      round_in_place(scaled + r * q_.size, q_.size);
      if (query.first < query.end)
        first = std::min(first, query.first), end = std::max(end, query.end);
    }
    std::fill_n(sums, rows * v_.size, 0.0F);
    for (int64_t key = first - first % products_.panel_width; key < end; key += block_) {
      const int64_t keys = std::min(block_, end - key);
      score(head, scaled, rows, key, keys, scores);
      for (int64_t r = 0; r < rows; ++r) {
        weigh(queries[r], key, keys, scores + r * block_, sums + r * v_.size);
        round_in_place(scores + r * block_, keys);
      }
      mix(head, scores, rows, key, keys, sums);
    }
    for (int64_t r = 0; r < rows; ++r) {
      const float sum = queries[r].softmax.sum;
      settings_.gives_zeros(sum, k_.length)
          ? void(std::fill_n(queries[r].result, v_.size, 0.0F))
          : map(times_, {1 / sum}, {sums + r * v_.size}, {queries[r].result}, v_.size);
    }
  }

  void score(const Head& head, const float* queries, int64_t rows, int64_t key, int64_t keys,
             float* scores) const {
    if (packs_) {
      return products_.multiply(
          {.rows = rows,
           .columns = std::min(round_up(keys, products_.panel_width), k_.length - key),
           .depth = in_words(k_.size),
           .a = queries,
           .a_stride = q_.size,
           .panels = head.keys + key * in_words(k_.size),
           .packed_depth = in_words(k_.size),
           .c = scores,
           .c_stride = block_,
           .format = format()});
    }
    for (int64_t r = 0; r < rows; ++r) std::fill_n(scores + r * block_, keys, 0.0F);
    thin_.by_columns({rows, keys, k_.size, queries, q_.size, 1, head.keys + key * k_.stride(),
                      k_.stride(), scores, block_, 1});
  }

  void weigh(Query& query, int64_t key, int64_t keys, float* scores, float* sums) const {
    const int64_t first = std::clamp<int64_t>(query.first - key, 0, keys);
    const int64_t count = std::clamp<int64_t>(query.end - key, first, keys) - first;
    std::fill(scores, scores + first, 0.0F);
    std::fill(scores + first + count, scores + keys, 0.0F);
    if (count == 0) return;
    scores += first;
    if (settings_.softcap > 0) {
      map(times_, {1 / settings_.softcap}, {scores}, {scores}, count);
      map(tanh_, {}, {scores}, {scores}, count);
      map(times_, {settings_.softcap}, {scores}, {scores}, count);
    }
    const float factor = loops_.weigh(
        scores, query.bias == nullptr ? nullptr : query.bias + key + first, count, query.softmax);
    if (factor != 1) map(times_, {factor}, {sums}, {sums}, v_.size);
  }

  void mix(const Head& head, const float* weights, int64_t rows, int64_t key, int64_t keys,
           float* sums) const {
    if (!packs_)
      return thin_.by_rows({rows, v_.size, keys, weights, block_, 1,
                            head.values + key * v_.stride(), v_.stride(), sums, v_.size, 1});
    products_.multiply({.rows = rows,
                        .columns = v_.size,
                        .depth = in_words(keys),
                        .a = weights,
                        .a_stride = block_,
                        .panels = head.values,
                        .packed_depth = in_words(v_.length),
                        .first_packed_row = in_words(key),
                        .c = sums,
                        .c_stride = v_.size,
                        .accumulate = true,
                        .format = format()});
  }

  const RunContext& c_;
  const AttentionSettings& settings_;
  Heads q_;
  Heads k_;
  Heads v_;
  Heads y_;
  int64_t group_;
  int64_t rows_;
  bool packs_;
  bool rounds_;
  int64_t block_;
  KeyRanges ranges_;
  const ProductLoops& products_ = product_loops();
  const ThinProductLoops& thin_ = thin_product_loops();
  const AttentionLoops& loops_ = attention_loops();
  ScalarLoop times_ = arithmetic_loops().multiply.scalar_right;
  ScalarLoop tanh_ = settings_.softcap > 0 ? formula_named("Tanh") : nullptr;
};

}  // namespace

void attend(const RunContext& c, const AttentionSettings& settings, bool may_round) {
  AttentionRun(c, settings, may_round).run();
}

}  // namespace opdock::cpu
