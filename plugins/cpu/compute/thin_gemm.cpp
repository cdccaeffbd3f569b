#include "compute/thin_gemm.hpp"

#include "compute/parallel.hpp"
#include "simd/arithmetic.hpp"
#include "simd/interleave.hpp"
#include "simd/thin_product.hpp"

namespace opdock::cpu {
namespace {

constexpr int64_t kMostThinRows = 8;
constexpr int64_t kMostShallowDepth = 4;
// A dot product ends with a sum across the lanes, which a shorter one does not pay for.
constexpr int64_t kLeastDotDepth = 32;
// So much of the depth stays in the cache, and is summed by itself.
constexpr int64_t kThinDepthBlock = 2048;
constexpr int64_t kLeastSweptColumns = 32;
constexpr int64_t kMostSweptColumns = 1024;

// A product with the thin factor on the left: a result with few columns is computed transposed.
struct Oriented {
  Matrix thin;
  Matrix wide;
  bool is_flipped;

  Oriented(const Gemm& g, bool flips)
      : thin(flips ? g.b.transposed() : g.a),
        wide(flips ? g.a.transposed() : g.b),
        is_flipped(flips) {
    if (wide.is_transposed && wide.stride == 1)
      wide = Matrix::row_major(wide.data, 1, wide.columns);
  }

  int64_t depth() const { return thin.columns; }
  bool sweeps_rows() const { return !wide.is_transposed && wide.columns >= kLeastSweptColumns; }
  // Such a product is bound by writing its result, which is quickest row after row.
  bool is_shallow() const { return !is_flipped && depth() <= kMostShallowDepth && sweeps_rows(); }
  bool pays() const {
    if (thin.rows > kMostThinRows) return is_shallow();
    if (sweeps_rows()) return !is_flipped || thin.rows == 1 || depth() >= kLeastDotDepth;
    return depth() >= kLeastDotDepth;
  }
};

// Scratch memory of one worker.
constexpr int64_t kTurnedThin = kMostThinRows * kThinDepthBlock;
static_assert(kTurnedThin + kLeastSweptColumns * kThinDepthBlock <= GemmRoom::kFloats);

// A block with its rows contiguous, which is copied to `memory` if they are not.
Matrix with_contiguous_rows(const Matrix& block, float* memory) {
  if (!block.is_transposed) return block;
  if (block.stride == 1 && block.rows == 1) return Matrix::row_major(block.data, 1, block.columns);
  transpose_matrix(block.data, block.stride, block.columns, block.rows, memory, block.columns);
  return Matrix::row_major(memory, block.rows, block.columns);
}

void run_thin_task(const Gemm& g, const Oriented& o, int64_t column, int64_t columns,
                   float* scratch) {
  const int64_t rows = o.thin.rows;
  ThinProduct p{.rows = rows,
                .columns = columns,
                .c = g.c + (o.is_flipped ? column * rows : column),
                .c_row_stride = o.is_flipped ? 1 : o.wide.columns,
                .c_column_stride = o.is_flipped ? rows : 1};
  if (o.is_shallow() && g.bias == nullptr) {
    return unpacked_product_loops().of_floats(
        unpacked_product(o.thin, o.wide.block(0, o.depth(), column, columns), p.c, p.c_row_stride));
  }
  float* const result = p.c;
  const bool turns_result = o.sweeps_rows() && p.c_column_stride > 1;
  if (turns_result) p.c = scratch, p.c_row_stride = columns, p.c_column_stride = 1;
  const bool is_level = g.bias == nullptr || g.has_bias_by_row != o.is_flipped;
  for (int64_t r = 0; r < rows; ++r) {
    float* row = p.c + r * p.c_row_stride;
    const float level = g.bias != nullptr && is_level ? g.bias[r] : 0;
    if (is_level && p.c_column_stride == 1) {
      arithmetic_loops().fill(level, row, columns);
      continue;
    }
    for (int64_t i = 0; i < columns; ++i)
      row[i * p.c_column_stride] = is_level ? level : g.bias[column + i];
  }
  for (int64_t k = 0; k < o.depth(); k += kThinDepthBlock) {
    p.depth = std::min(kThinDepthBlock, o.depth() - k);
    Matrix a = o.thin.block(0, rows, k, p.depth);
    Matrix b = o.wide.block(k, p.depth, column, columns);
    if (!o.sweeps_rows()) {
      a = with_contiguous_rows(a, scratch);
      b = with_contiguous_rows(b.transposed(), scratch + kTurnedThin);
    }
    p.a = a.data;
    p.a_row_stride = a.row_step();
    p.a_depth_stride = a.column_step();
    p.b = b.data;
    p.b_stride = b.stride;
    o.sweeps_rows() ? thin_product_loops().by_rows(p) : thin_product_loops().by_columns(p);
  }
  if (turns_result) transpose_matrix(p.c, columns, rows, columns, result, rows);
}

}  // namespace

bool multiply_thin(const RunContext& c, const GemmBatch& batch, GemmRoom& room) {
  const Gemm first = batch.locate(batch.user, 0);
  const Oriented o(first, first.b.columns < std::min(first.a.rows, kMostThinRows + 1));
  if (!o.pays() || first.packed_b != nullptr) return false;
  const int64_t total = o.wide.columns;
  const int64_t height = std::min(o.thin.rows, kMostThinRows);
  const int64_t bands = ceil_div(o.thin.rows, height);
  const int64_t work = std::max<int64_t>(o.depth(), 1) * (height + 1);
  // The cut changes the order of no sum.
  const int64_t wanted = std::min(ceil_div(c.thread_count(), batch.count * bands),
                                  ceil_div(total * work, 16 * kGrain));
  const int64_t most = height == 1 ? 4 * kMostSweptColumns : kMostSweptColumns;
  const int64_t width = round_up(ceil_div(total, round_up(ceil_div(total, most), wanted)), 16);
  const int64_t parts = ceil_div(total, width);
  float* scratch = room.take(c);
  const auto run_tasks = [&](int64_t begin, int64_t end, int worker) {
    for (int64_t task = begin; task < end; ++task) {
      Gemm g = batch.locate(batch.user, task / parts / bands);
      if (const int64_t row = task / parts % bands * height; bands > 1) {
        g.a = g.a.block(row, std::min(height, g.a.rows - row), 0, g.a.columns);
        g.c += row * total;
        if (g.bias != nullptr && g.has_bias_by_row) g.bias += row;
      }
      const int64_t column = task % parts * width;
      run_thin_task(g, Oriented(g, o.is_flipped), column, std::min(width, total - column),
                    scratch + worker * GemmRoom::kFloats);
    }
  };
  c.parallel_for(batch.count * bands * parts, rows_per_piece(std::min(width, total) * work / 8),
                 run_tasks);
  return true;
}

}  // namespace opdock::cpu
