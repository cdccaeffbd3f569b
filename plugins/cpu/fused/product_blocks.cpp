#include "fused/product_blocks.hpp"

#include <utility>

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
      .output(
          "Y",
          "The result of the steps, whose first operand is the product plus the bias. With "
          "several, the operands are five more inputs like these for each further product of X.",
          kVariadic);
}

Shape shape_by_matrix(const InferContext& c, int part) {
  c.expect_least_rank(kLeft, 1);
  c.expect_rank(input_of(part, kWeights), 2);
  const int inner = c.flag("trans_b") ? 1 : 0;
  const Shape x = c.shape(kLeft);
  const Shape w = c.shape(input_of(part, kWeights));
  require(agree(x[x.rank() - 1], w[inner]), "the inner dimensions of ", x, " and ", w, " differ");
  return x.with(x.rank() - 1, w[1 - inner]);
}

void infer_weighted_product(const InferContext& c, int part, const Shape& shape, DType dtype) {
  const Program program = program_after_product(c);
  require(program.is_empty() || (dtype == DType::float32 && c.output_count() == 1),
          "steps can follow only one float32 product");
  require(agree(program.result_shape(c, shape), shape), "the operands are larger than the product");
  if (const int bias = input_of(part, kProductBias); c.has_input(bias)) {
    const int64_t columns = shape[shape.rank() - 1];
    c.expect_count(bias, columns, "one for each column");
    require(c.input(bias).rank() == 0 || agree(c.input(bias).dim(-1), columns),
            "the bias is no row");
  }
  c.output(part, program.is_empty() ? dtype : program.result_dtype(), shape);
}

ProductBlocks::ProductBlocks(const RunContext& c, int64_t cost)
    : c_(c),
      panel_(product_loops().panel_width),
      rows_(c.output(0).shape().count(0, c.output(0).rank() - 1)) {
  for (int part = 0; part < c.output_count(); ++part)
    columns_ += round_up(c.output(part).dim(-1), panel_);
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
  block_columns_ = round_up(ceil_div(columns_, column_parts), panel_);
}

void ProductBlocks::run(const Program& program, void (*multiply)(const void*, const ProductBlock&),
                        const void* user) const {
  const ProgramRun finish(c_, program);
  const int64_t column_parts = ceil_div(columns_, block_columns_);
  const int64_t blocks = ceil_div(rows_, block_rows_) * column_parts;
  const int64_t room = block_rows_ * block_columns_;
  auto* memory = program.is_empty() ? nullptr : c_.scratch<float>(room * c_.thread_count());
  const auto compute = [&](ProductBlock b) {
    const int64_t width = b.stride;
    const int64_t position = b.row * width + b.column;
    if (memory == nullptr) {
      b.c = reinterpret_cast<float*>(c_.output(b.part).bytes()) + position;
      return multiply(user, b);
    }
    b.c = memory + b.worker * room;
    b.stride = b.columns;
    multiply(user, b);
    finish.compute_block(position, b.rows, b.columns, width, b.c, b.stride, b.worker);
  };
  // A piece's blocks follow each other in the packed weights, which can so be fetched ahead.
  c_.parallel_for(pieces_, 1, [&](int64_t piece, int64_t, int worker) {
    int64_t last_row = -1;
    for (int64_t index = blocks * piece / pieces_; index < blocks * (piece + 1) / pieces_;
         ++index) {
      const int64_t row = index / column_parts * block_rows_;
      int64_t start = index % column_parts * block_columns_;  // from the part's first column
      for (int part = 0; part < c_.output_count(); ++part) {
        const int64_t width = c_.output(part).dim(-1);
        const int64_t column = std::max<int64_t>(start, 0);
        const int64_t columns = std::min(start + block_columns_, width) - column;
        if (columns > 0)
          compute({part, row, std::min(block_rows_, rows_ - row), column, columns, nullptr, width,
                   worker, std::exchange(last_row, row) == row});
        start -= round_up(width, panel_);
      }
    }
  });
}

}  // namespace opdock::cpu
