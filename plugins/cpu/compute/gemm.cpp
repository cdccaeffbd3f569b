#include "compute/gemm.hpp"

#include <algorithm>

#include "compute/parallel.hpp"
#include "compute/thin_gemm.hpp"
#include "inference/panels.hpp"
#include "simd/arithmetic.hpp"
#include "simd/narrowing.hpp"

namespace opdock::cpu {
namespace {

// A block of B takes at most 256 kB, and streams from the level 2 cache.
constexpr int64_t kMostDepth = 512;
constexpr int64_t kMostColumns = 128;
// A transposed A is turned round this many rows at a time; a multiple of the tile's.
constexpr int64_t kTurnedRows = 96;
// Rows beside whose products the packing of B costs little.
constexpr int64_t kTallRows = 384;
// Multiply-adds below which a second thread does not help.
constexpr int64_t kLeastProductWork = int64_t{1} << 18;

// The size of equal blocks, of at most `most`, that cover `size`.
int64_t even_block(int64_t size, int64_t most, int64_t multiple) {
  return std::max(round_up(ceil_div(size, std::max<int64_t>(ceil_div(size, most), 1)), multiple),
                  multiple);
}

bool rounds(const Gemm& g) {
  return g.may_round && g.packed_b == nullptr && g.a.columns > 0 && product_loops().has_rounded;
}
bool copies_left(const Gemm& g) { return g.a.is_transposed || rounds(g); }

// Wider and shallower blocks turn or round A less often.
int64_t most_columns(const Gemm& g) {
  return copies_left(g) && g.b.columns > kMostColumns ? 2 * kMostColumns : kMostColumns;
}

// How one product is cut into tasks. The cut never changes the order of any sum.
struct Partition {
  int64_t rows;
  int64_t columns;
  int64_t row_parts;
  int64_t column_parts;

  Partition(const Gemm& g, int64_t threads) {
    const int64_t panel = product_loops().panel_width;
    const int64_t work = g.a.rows * g.b.columns * std::max<int64_t>(g.a.columns, 1);
    const int64_t wanted =
        threads == 1 ? 1 : std::clamp<int64_t>(work / kLeastProductWork, 1, 4 * threads);
    // Tasks that share columns each pack them, and those that share rows each read or turn them.
    const int64_t tall_parts = std::min(g.a.rows / kTallRows, wanted) / threads * threads;
    const int64_t width = tall_parts > 0 ? g.b.columns : ceil_div(g.b.columns, wanted);
    columns =
        even_block(g.b.columns, std::clamp(round_up(width, panel), panel, most_columns(g)), panel);
    column_parts = ceil_div(g.b.columns, columns);
    const bool is_balanced = column_parts % threads == 0 || column_parts >= wanted;
    const int64_t parts = is_balanced ? 1 : std::max(tall_parts, std::min(threads, wanted));
    rows = round_up(ceil_div(g.a.rows, parts), 6);
    row_parts = ceil_div(g.a.rows, rows);
  }
};

void run_task(const Gemm& g, int64_t row, int64_t rows, int64_t column, int64_t columns,
              float* scratch) {
  const ProductLoops& loops = product_loops();
  const int64_t depth = g.a.columns;
  const int64_t depth_block = even_block(depth, kMostDepth * kMostColumns / most_columns(g), 16);
  float* turned = scratch + kMostDepth * kMostColumns;
  const bool starts_filled = g.bias != nullptr && g.has_bias_by_row;
  for (int64_t r = row; starts_filled && r < row + rows; ++r)
    arithmetic_loops().fill(g.bias[r], g.c + r * g.b.columns + column, columns);
  for (int64_t k = 0; k < depth || k == 0; k += depth_block) {
    const int64_t terms = std::min(depth_block, depth - k);
    Product p{.columns = columns,
              .depth = rounds(g) ? ceil_div(terms, 2) : terms,
              .c_stride = g.b.columns,
              .accumulate = k > 0 || starts_filled,
              .bias = g.bias == nullptr || starts_filled ? nullptr : g.bias + column};
    if (g.packed_b != nullptr) {
      p.panels = g.packed_b + column * depth;
      p.packed_depth = depth;
      p.first_packed_row = k;
    } else {
      pack(g.b.block(k, terms, column, columns), scratch);
      if (rounds(g))
        narrow_panels(p.format = PanelFormat::rounded, scratch, terms, columns, scratch);
      p.panels = scratch;
      p.packed_depth = p.depth;
    }
    const int64_t row_block = copies_left(g) ? kTurnedRows : rows;
    for (int64_t r = row; r < row + rows; r += row_block) {
      p.rows = std::min(row_block, row + rows - r);
      p.a = g.a.block(r, p.rows, k, terms).data;
      p.a_stride = g.a.stride;
      if (g.a.is_transposed) {
        p.a_stride = depth_block + 16;
        loops.transpose(p.a, g.a.stride, terms, p.rows, turned, p.a_stride);
        p.a = turned;
      }
      if (rounds(g)) {
        for (int64_t i = 0; i < p.rows; ++i)
          narrowing_loops().round_row(p.a + i * p.a_stride, terms, turned + i * (depth_block + 16));
        p.a = turned;
        p.a_stride = depth_block + 16;
      }
      p.c = g.c + r * p.c_stride + column;
      loops.multiply(p);
    }
  }
}

// Packing and cutting would cost more than products this small do.
bool multiply_tiny(const RunContext& c, const GemmBatch& batch, const Gemm& first) {
  constexpr int64_t kSide = 16;
  if (std::max({first.a.rows, first.a.columns, first.b.columns}) > kSide ||
      first.packed_b != nullptr || first.bias != nullptr) {
    return false;
  }
  const auto multiply = unpacked_product_loops().of_floats;
  for_each_row(c, batch.count, first.a.rows * (first.a.columns + kSide), [&](int64_t index) {
    const Gemm g = batch.locate(batch.user, index);
    float turned[kSide * kSide];
    if (g.b.is_transposed) g.b.copy_to(turned, kSide);
    multiply(unpacked_product(
        g.a, g.b.is_transposed ? Matrix{turned, g.b.rows, g.b.columns, kSide} : g.b, g.c,
        g.b.columns));
  });
  return true;
}

}  // namespace

int64_t packed_size(int64_t rows, int64_t columns) {
  return dim_product(rows, round_up(columns, product_loops().lanes));
}

void pack(const Matrix& b, float* panels) {
  if (b.rows == 0) return;  // however many columns it has
  const ProductLoops& loops = product_loops();
  for (int64_t column = 0; column < b.columns; column += loops.panel_width) {
    const Matrix part = b.block(0, b.rows, column, std::min(loops.panel_width, b.columns - column));
    const int64_t width = round_up(part.columns, loops.lanes);
    float* panel = panels + column * b.rows;
    if (!b.is_transposed) {
      loops.copy_padded(part.data, part.stride, part.rows, part.columns, panel, width);
      continue;
    }
    // Unused lanes are computed too, and must not hold subnormals, which are slow.
    if (width > part.columns) std::fill_n(panel, b.rows * width, 0.0F);
    loops.transpose(part.data, part.stride, part.columns, part.rows, panel, width);
  }
}

const float* pack_constant(const KernelSetup& setup, int input, const Matrix& b) {
  const std::string key =
      concat("panels of ", b.rows, "x", b.columns, b.is_transposed ? " transposed" : "");
  return setup.derived<float>(input, key, packed_size(b.rows, b.columns),
                              [&](float* panels) { pack(b, panels); });
}

void multiply_in_blocks(const Product& whole) {
  const ProductLoops& loops = product_loops();
  const int64_t depth_block = even_block(
      whole.depth, kMostDepth * kMostColumns / std::clamp<int64_t>(whole.columns, 64, kMostColumns),
      16);
  for (int64_t column = 0; column < whole.columns; column += kMostColumns) {
    for (int64_t k = 0; k < whole.depth || k == 0; k += depth_block) {
      Product p = whole;
      p.columns = std::min(kMostColumns, whole.columns - column);
      p.depth = std::min(depth_block, whole.depth - k);
      p.depth_offsets != nullptr ? void(p.depth_offsets += k) : void(p.a += k);
      p.panels += column * p.packed_depth;
      p.first_packed_row += k;
      p.c += column;
      p.accumulate = whole.accumulate || k > 0;
      if (p.bias != nullptr) p.bias += column;
      loops.multiply(p);
    }
  }
}

void gemm(const RunContext& c, const GemmBatch& batch, GemmRoom* shared) {
  if (batch.count == 0) return;
  GemmRoom own;
  GemmRoom& room = shared != nullptr ? *shared : own;
  const Gemm first = batch.locate(batch.user, 0);
  if (first.a.rows == 0 || first.b.columns == 0 || multiply_tiny(c, batch, first) ||
      multiply_thin(c, batch, room))
    return;
  const Partition cut(first, ceil_div(c.thread_count(), batch.count));
  const int64_t parts = cut.row_parts * cut.column_parts;
  static_assert(kMostDepth * kMostColumns + kTurnedRows * (kMostDepth + 16) <= GemmRoom::kFloats);
  float* scratch = room.take(c);
  const int64_t task_work =
      std::min(cut.rows, first.a.rows) * cut.columns * std::max<int64_t>(first.a.columns, 1);
  c.parallel_for(batch.count * parts, ceil_div(kLeastProductWork / 2, task_work),
                 [&](int64_t begin, int64_t end, int worker) {
                   for (int64_t task = begin; task < end; ++task) {
                     const Gemm g = batch.locate(batch.user, task / parts);
                     const int64_t row = task % parts / cut.column_parts * cut.rows;
                     const int64_t column = task % cut.column_parts * cut.columns;
                     run_task(g, row, std::min(cut.rows, g.a.rows - row), column,
                              std::min(cut.columns, g.b.columns - column),
                              scratch + worker * GemmRoom::kFloats);
                   }
                 });
}

void gemm(const RunContext& c, const Gemm& product, GemmRoom* shared) {
  gemm(c,
       GemmBatch{1, [](const void* user, int64_t) { return *static_cast<const Gemm*>(user); },
                 &product},
       shared);
}

}  // namespace opdock::cpu
