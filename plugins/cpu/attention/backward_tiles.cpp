// The gradients of attention, in tiles of queries whose weights are computed again. One worker
// takes all the queries that share their keys, so it alone adds to the gradients of those.
#include "attention/key_ranges.hpp"
#include "compute/gemm.hpp"
#include "compute/parallel.hpp"
#include "simd/arithmetic.hpp"
#include "simd/rows.hpp"

namespace opdock::cpu {
namespace {

class AttentionBackwardRun {
 public:
  AttentionBackwardRun(const RunContext& c, const AttentionSettings& settings)
      : c_(c),
        settings_(settings),
        q_(settings.of(c, kQueries)),
        k_(settings.of(c, kKeys)),
        v_(settings.of(c, kValues)),
        y_(settings.result(c)),
        group_(q_.count / k_.count),
        width_(round_up(k_.length, 16) + 16),
        scale_(whole_scale(c, settings, q_.size)),
        ranges_(c, settings) {}

  void run() const {
    const int64_t size = room_in(nullptr).size;
    auto* memory = c_.scratch<float>(dim_product(size, c_.thread_count()));
    const int64_t rows = group_ * q_.length;
    const int64_t work = (rows + 8) * k_.length * (k_.size + v_.size);
    c_.parallel_for(q_.batch * k_.count, rows_per_piece(work / 4 + 1),
                    [&](int64_t begin, int64_t end, int worker) {
                      const Room room = room_in(memory + worker * size);
                      for (int64_t pair = begin; pair < end; ++pair) {
                        open_head(pair / k_.count, pair % k_.count, room);
                        for (int64_t row = 0; row < rows; row += kRows)
                          run_tile(pair / k_.count, pair % k_.count, row, room);
                      }
                    });
  }

 private:
  static constexpr int64_t kRows = 48;

  struct Room {
    float* turned_keys;  // these three in panels
    float* turned_values;
    float* keys;
    float* queries;  // scaled; and later their gradients
    float* results;  // their gradients
    float* weights;
    float* slopes;
    float* turned;
    float* panels;
    int64_t size;
  };

  Room room_in(float* memory) const {
    int64_t size = 0;
    const auto take = [&](int64_t floats) {
      const int64_t start = std::exchange(size, size + round_up(floats, 16));
      return memory == nullptr ? nullptr : memory + start;
    };
    return {take(packed_size(k_.size, k_.length)),
            take(packed_size(v_.size, k_.length)),
            take(packed_size(k_.length, k_.size)),
            take(kRows * q_.size),
            take(kRows * v_.size),
            take(kRows * width_),
            take(kRows * width_),
            take(kRows * k_.length),
            take(packed_size(kRows, std::max(q_.size, v_.size))),
            size};
  }

  void open_head(int64_t sample, int64_t head, const Room& room) const {
    const auto open = [&](int input, const Heads& heads) {
      const int64_t start = heads.offset(sample, head, 0);
      for (int64_t key = 0; key < heads.length; ++key)
        std::fill_n(c_.out<float>(input) + start + key * heads.stride(), heads.size, 0.0F);
      return Matrix{c_.in<float>(input) + start, heads.length, heads.size, heads.stride()};
    };
    const Matrix keys = open(kKeys, k_);
    pack(keys.transposed(), room.turned_keys);
    pack(keys, room.keys);
    pack(open(kValues, v_).transposed(), room.turned_values);
  }

  void run_tile(int64_t sample, int64_t head, int64_t first_row, const Room& room) const {
    const int64_t rows = std::min(kRows, group_ * q_.length - first_row);
    std::array<KeyRange, kRows> ranges;
    std::array<int64_t, kRows> places;
    int64_t first = k_.length;
    int64_t end = 0;
    for (int64_t r = 0; r < rows; ++r) {
      const int64_t own = head * group_ + (first_row + r) % group_;
      const int64_t index = (first_row + r) / group_;
      ranges_.look(sample, own, index, ranges[r], r > 0 ? &ranges[r - 1] : nullptr);
      places[r] = q_.offset(sample, own, index);
      map(times_, {scale_}, {c_.in<float>(kQueries) + places[r]}, {room.queries + r * q_.size},
          q_.size);
      std::copy_n(c_.in<float>(kResultGradient) + y_.offset(sample, own, index), v_.size,
                  room.results + r * v_.size);
      if (ranges[r].first < ranges[r].end)
        first = std::min(first, ranges[r].first), end = std::max(end, ranges[r].end);
    }
    first = std::min(first, end) / products_.panel_width * products_.panel_width;
    const int64_t keys = end - first;

    const auto score = [&](const float* left, int64_t depth, const float* panels, float* scores) {
      multiply_in_blocks(
          {.rows = rows,
           .columns = std::min(round_up(keys, products_.panel_width), k_.length - first),
           .depth = depth,
           .a = left,
           .a_stride = depth,
           .panels = panels + first * depth,
           .packed_depth = depth,
           .c = scores,
           .c_stride = width_});
    };
    score(room.queries, q_.size, room.turned_keys, room.weights);
    score(room.results, v_.size, room.turned_values, room.slopes);
    for (int64_t r = 0; r < rows; ++r)
      weigh(ranges[r], first, keys, room.weights + r * width_, room.slopes + r * width_);

    const auto add_to = [&](int input, const Heads& heads, const float* left, const float* right) {
      if (keys == 0) return;
      products_.transpose(left, width_, rows, keys, room.turned, kRows);
      pack(Matrix::row_major(right, rows, heads.size), room.panels);
      multiply_in_blocks({.rows = keys,
                          .columns = heads.size,
                          .depth = rows,
                          .a = room.turned,
                          .a_stride = kRows,
                          .panels = room.panels,
                          .packed_depth = rows,
                          .c = c_.out<float>(input) + heads.offset(sample, head, first),
                          .c_stride = heads.stride(),
                          .accumulate = true});
    };
    add_to(kValues, v_, room.weights, room.results);
    add_to(kKeys, k_, room.slopes, room.queries);
    multiply_in_blocks({.rows = rows,
                        .columns = q_.size,
                        .depth = keys,
                        .a = room.slopes,
                        .a_stride = width_,
                        .panels = room.keys,
                        .packed_depth = k_.length,
                        .first_packed_row = first,
                        .c = room.queries,
                        .c_stride = q_.size});
    for (int64_t r = 0; r < rows; ++r)
      map(times_, {scale_}, {room.queries + r * q_.size}, {c_.out<float>(kQueries) + places[r]},
          q_.size);
  }

  // Turns a query's scores into its weights, and the weights' slopes into those of the scores.
  void weigh(const KeyRange& range, int64_t key, int64_t keys, float* scores, float* slopes) const {
    const int64_t first = std::clamp<int64_t>(range.first - key, 0, keys);
    int64_t count = std::clamp<int64_t>(range.end - key, first, keys) - first;
    RunningSoftmax softmax{-std::numeric_limits<float>::infinity(), 0};
    if (count > 0)
      attention_loops().weigh(scores + first,
                              range.bias == nullptr ? nullptr : range.bias + key + first, count,
                              softmax);
    if (settings_.gives_zeros(softmax.sum, k_.length)) count = 0;
    for (float* row : {scores, slopes}) {
      std::fill(row, row + first, 0.0F);
      std::fill(row + first + count, row + keys, 0.0F);
    }
    if (count == 0) return;
    scores += first;
    slopes += first;
    map(times_, {1 / softmax.sum}, {scores}, {scores}, count);
    map(arithmetic_.subtract.scalar_right, {dot_(scores, 0, slopes, 0, count)}, {slopes}, {slopes},
        count);
    map(arithmetic_.multiply.both, {}, {slopes, scores}, {slopes}, count);
  }

  const RunContext& c_;
  const AttentionSettings& settings_;
  Heads q_;
  Heads k_;
  Heads v_;
  Heads y_;
  int64_t group_;
  int64_t width_;  // between the rows of scores
  float scale_;
  KeyRanges ranges_;
  const ProductLoops& products_ = product_loops();
  const ArithmeticLoops& arithmetic_ = arithmetic_loops();
  ScalarLoop times_ = arithmetic_.multiply.scalar_right;
  decltype(RowLoops::dot) dot_ = row_loops().dot;
};

}  // namespace

void attend_backward(const RunContext& c, const AttentionSettings& settings) {
  AttentionBackwardRun(c, settings).run();
}

}  // namespace opdock::cpu
