#include "compute/reduction.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "compute/broadcast.hpp"
#include "simd/rows.hpp"

namespace opdock::cpu {
namespace {

// [outer, length, inner] -> [outer, inner]
void reduce_middle(const RunContext& c, Reduction reduction, const float* source, int64_t outer,
                   int64_t length, int64_t inner, float* target, float* copy = nullptr) {
  const int64_t block = inner == 1 ? 4096 : (inner <= 16 ? 512 : 128);
  const int64_t blocks = ceil_div(length, block);
  float* partial = blocks > 1 ? c.scratch<float>(outer * blocks * inner) : target;
  const MatrixReduction loops = reduction == Reduction::sum ? row_loops().sums : row_loops().maxima;
  const int64_t width = std::min<int64_t>(inner, 2048);
  const int64_t strips = ceil_div(inner, width);

  const int64_t grain = rows_per_piece(std::min(length, block) * width);
  c.parallel_for(outer * blocks * strips, grain, [&](int64_t begin, int64_t end) {
    const auto keep = [&](const float* from, int64_t count) {
      if (copy != nullptr) std::copy_n(from, count, copy + (from - source));
    };
    if (inner == 1 && blocks == 1) {
      keep(source + begin * length, (end - begin) * length);
      return loops.along_rows(source + begin * length, end - begin, length, target + begin);
    }
    for (int64_t item = begin; item < end; ++item) {
      const int64_t column = item % strips * width;
      const int64_t first = item / strips % blocks * block;
      const int64_t rows = std::min(block, length - first);
      const float* from = source + (item / strips / blocks * length + first) * inner + column;
      float* to = partial + item / strips * inner + column;
      const int64_t columns = std::min(width, inner - column);
      if (strips == 1) keep(from, rows * inner);
      for (int64_t row = 0; strips > 1 && row < rows; ++row) keep(from + row * inner, columns);
      inner == 1 ? loops.along_rows(from, 1, rows, to)
                 : loops.down_columns(from, inner, rows, columns, to);
    }
  });
  if (blocks > 1) reduce_middle(c, reduction, partial, outer, blocks, inner, target);
}

}  // namespace

void reduce(const RunContext& c, Reduction reduction, const float* source, const Shape& from,
            float* target, const Shape& to, float* copy) {
  if (from.count() == 0) {
    const float nothing = reduction == Reduction::sum ? 0 : -std::numeric_limits<float>::infinity();
    return parallel_fill(c, target, to.count(), nothing);
  }
  if (from.count() == to.count()) {
    if (copy == nullptr) return parallel_copy(c, source, target, to.count());
    return c.parallel_for(to.count(), kGrain, [&](int64_t begin, int64_t end) {
      for (float* each : {target, copy}) std::copy(source + begin, source + end, each + begin);
    });
  }
  const BroadcastLoops loops({from, to, from});
  Shape sizes = loops.sizes;
  for (int axis = loops.innermost(); axis >= 0; --axis) {
    if (loops.b_strides[axis] != 0) continue;
    const int64_t length = std::exchange(sizes[axis], 1);
    float* next = sizes.count() == to.count() ? target : c.scratch<float>(sizes.count());
    reduce_middle(c, reduction, source, sizes.count(0, axis), length, sizes.count(axis + 1), next,
                  std::exchange(copy, nullptr));
    source = next;
  }
}

}  // namespace opdock::cpu
