#include "compute/any_product.hpp"

#include <algorithm>

#include "simd/unpacked_product.hpp"

namespace opdock::cpu {
namespace {

// A block of B streams from the level 2 cache. Its width is whole tiles on every target.
constexpr int64_t kBlockDepth = 128;
constexpr int64_t kBlockRowBytes = 768;
static_assert(kBlockDepth * kBlockRowBytes <= GemmRoom::kFloats * int64_t{sizeof(float)});
// So many rows pay for a copy of the block, in which it is aligned and lies together.
constexpr int64_t kLeastCopyingRows = 16;
constexpr int64_t kLeastUnpackedWork = int64_t{1} << 16;

void run_loop(const UnpackedProduct<double>& p) { unpacked_product_loops().of_doubles(p); }
void run_loop(const UnpackedProduct<uint32_t>& p) { unpacked_product_loops().of_words(p); }
void run_loop(const UnpackedProduct<uint64_t>& p) { unpacked_product_loops().of_long_words(p); }

}  // namespace

template <class T>
void multiply_unpacked(const RunContext& c, GemmRoom& room, const MatrixOf<T>& a,
                       const MatrixOf<T>& b, T* result) {
  if (a.rows == 0 || b.columns == 0) return;
  constexpr int64_t kWidth = kBlockRowBytes / sizeof(T);
  const int64_t strips = ceil_div(b.columns, kWidth);
  const int64_t row_work = std::min(kWidth, b.columns) * std::max<int64_t>(a.columns, 1);
  const int64_t height =
      round_up(std::max(ceil_div(a.rows, strips % c.thread_count() == 0 ? 1 : c.thread_count()),
                        kLeastUnpackedWork / row_work),
               4);
  float* scratch = room.take(c);
  // A thin result is made of dot products, if both factors run along the depth.
  MatrixOf<T> deep = b;
  if (b.columns == 1 && b.row_step() == 1)
    deep = MatrixOf<T>::row_major(b.data, 1, b.rows).transposed();
  const bool takes_dots = deep.is_transposed && a.column_step() == 1 && a.columns >= 32 &&
                          std::min(a.rows, b.columns) <= 4;
  const auto run_task = [&](int64_t row, int64_t column, T* copy) {
    const int64_t rows = std::min(height, a.rows - row);
    const int64_t columns = std::min(kWidth, b.columns - column);
    T* target = result + row * b.columns + column;
    if (takes_dots) {
      return run_loop(unpacked_product(a.block(row, rows, 0, a.columns),
                                       deep.block(0, a.columns, column, columns), target,
                                       b.columns));
    }
    for (int64_t k = 0; k < a.columns || k == 0; k += kBlockDepth) {
      const int64_t depth = std::min(kBlockDepth, a.columns - k);
      MatrixOf<T> right = b.block(k, depth, column, columns);
      if (b.is_transposed || (rows >= kLeastCopyingRows && strips > 1)) {
        right.copy_to(copy, kWidth);
        right = {copy, depth, columns, kWidth};
      }
      run_loop(unpacked_product(a.block(row, rows, k, depth), right, target, b.columns, k > 0));
    }
  };
  c.parallel_for(ceil_div(a.rows, height) * strips,
                 ceil_div(kLeastUnpackedWork, std::min(height, a.rows) * row_work),
                 [&](int64_t begin, int64_t end, int worker) {
                   T* copy = reinterpret_cast<T*>(scratch + worker * GemmRoom::kFloats);
                   for (int64_t task = begin; task < end; ++task)
                     run_task(task / strips * height, task % strips * kWidth, copy);
                 });
}

template void multiply_unpacked(const RunContext&, GemmRoom&, const MatrixOf<double>&,
                                const MatrixOf<double>&, double*);
template void multiply_unpacked(const RunContext&, GemmRoom&, const MatrixOf<uint32_t>&,
                                const MatrixOf<uint32_t>&, uint32_t*);
template void multiply_unpacked(const RunContext&, GemmRoom&, const MatrixOf<uint64_t>&,
                                const MatrixOf<uint64_t>&, uint64_t*);

}  // namespace opdock::cpu
