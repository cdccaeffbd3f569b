#include "fused/product_blocks.hpp"

#include "simd/product.hpp"

namespace opdock::cpu {
namespace {

constexpr int64_t kMostBlockRows = 264;
constexpr int64_t kRowsOfTile = 12;  // of tiles of 4 and of 6
constexpr int64_t kUsualBlockColumns = 256;
// Multiply-adds that pay for a thread. Reading a weight from memory counts as a few rows.
constexpr int64_t kLeastPieceWork = int64_t{1} << 17;
constexpr int64_t kRowsForReading = 6;
// Pieces with more work than this are cut further, in case a thread is held up.
constexpr int64_t kLargePieceWork = int64_t{1} << 25;

}  // namespace

Definition& define_weighted_product(Registry& r, const char* name, const char* doc) {
  return r.define(name, doc)
      .input("X", "The left factor.")
      .input("W", "A constant.")
      .input("scale", "For quantized weights.", kSkippable)
      .input("x_zero_point", "For a quantized X: one number.", kSkippable)
      .input("w_zero_point", "For quantized weights: a constant.", kSkippable)
      .input("bias", "One for each column of the result.", kSkippable)
      .with(Program::declare)
      .output("Y", "The result of the steps, whose first operand is the product plus the bias.");
}

Shape shape_by_matrix(const InferContext& c) {
  c.expect_least_rank(kLeft, 1);
  c.expect_rank(kWeights, 2);
  const int inner = c.flag("trans_b") ? 1 : 0;
  const Shape x = c.shape(kLeft);
  require(agree(x[x.rank() - 1], c.shape(kWeights)[inner]), "the inner dimensions of ", x, " and ",
          c.shape(kWeights), " differ");
  return x.with(x.rank() - 1, c.shape(kWeights)[1 - inner]);
}

void infer_weighted_product(const InferContext& c, const Shape& shape, DType dtype) {
  const Program program(c, kProductOperands, true);
  require(dtype == DType::float32 || program.is_empty(), "steps cannot read ", dtype);
  require(agree(program.result_shape(c, shape), shape), "the operands are larger than the product");
  if (c.has_input(kProductBias)) {
    const int64_t columns = shape[shape.rank() - 1];
    c.expect_count(kProductBias, columns, "one for each column");
    require(c.input(kProductBias).rank() == 0 || agree(c.input(kProductBias).dim(-1), columns),
            "the bias is no row");
  }
  c.output(0, program.is_empty() ? dtype : program.result_dtype(), shape);
}

ProductBlocks::ProductBlocks(const RunContext& c, int64_t cost)
    : c_(c), columns_(c.output(0).dim(-1)), rows_(c.output(0).count() / columns_) {
  const int64_t panel = product_loops().panel_width;
  const int64_t threads = c.thread_count();
  const int64_t work = (rows_ + kRowsForReading) * columns_ * std::max<int64_t>(cost, 1);
  pieces_ = std::clamp<int64_t>(work / kLeastPieceWork, 1, threads);
  if (threads > 1) pieces_ *= std::clamp<int64_t>(work / threads / kLargePieceWork, 1, 4);
  const int64_t widest = rows_ == 1 ? 16 * kUsualBlockColumns : kUsualBlockColumns;
  int64_t row_parts = ceil_div(rows_, kMostBlockRows);
  int64_t column_parts = ceil_div(columns_, widest);
  // Threads share the smaller factor, and each reads its own part of the larger.
  if (rows_ > columns_ || (row_parts > 1 && row_parts % pieces_ == 0)) {
    row_parts = round_up(row_parts, pieces_);
  } else {
    column_parts = round_up(column_parts, pieces_);
  }
  block_rows_ = round_up(ceil_div(rows_, row_parts), kRowsOfTile);
  block_columns_ = round_up(ceil_div(columns_, column_parts), panel);
}

void ProductBlocks::run(const Program& program, void (*multiply)(const void*, const ProductBlock&),
                        const void* user) const {
  const ProgramRun finish(c_, program);
  const int64_t column_parts = ceil_div(columns_, block_columns_);
  const int64_t blocks = ceil_div(rows_, block_rows_) * column_parts;
  const int64_t room = block_rows_ * block_columns_;
  auto* results = program.is_empty() ? reinterpret_cast<float*>(c_.output(0).bytes())
                                     : c_.scratch<float>(room * c_.thread_count());
  // A piece's blocks follow each other in the packed weights, which can so be fetched ahead.
  c_.parallel_for(pieces_, 1, [&](int64_t piece, int64_t, int worker) {
    for (int64_t index = blocks * piece / pieces_; index < blocks * (piece + 1) / pieces_;
         ++index) {
      const int64_t row = index / column_parts * block_rows_;
      const int64_t column = index % column_parts * block_columns_;
      const int64_t rows = std::min(block_rows_, rows_ - row);
      const int64_t columns = std::min(block_columns_, columns_ - column);
      const int64_t position = row * columns_ + column;
      if (program.is_empty()) {
        multiply(user, {row, rows, column, columns, results + position, columns_, worker});
        continue;
      }
      float* block = results + worker * room;
      multiply(user, {row, rows, column, columns, block, columns, worker});
      const int64_t length = columns == columns_ ? rows * columns : columns;
      for (int64_t r = 0; r * length < rows * columns; ++r)
        finish.compute(position + r * columns_, length, block + r * length, worker);
    }
  });
}

}  // namespace opdock::cpu
