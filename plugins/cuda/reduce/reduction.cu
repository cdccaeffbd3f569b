// One pass takes [outer, length, inner] to [outer, pieces, inner]. Passes follow each other until
// one piece is left, and then go on to the next axis.
#include "reduce/reduction.hpp"

#include "compute/float_list.hpp"
#include "opdock/cuda/divider.hpp"
#include "opdock/cuda/pack.hpp"
#include "opdock/standard/broadcast.hpp"
#include "reduce/teams.hpp"

namespace opdock::cuda {
namespace {

constexpr int64_t kRowPiece = 16384;
constexpr int64_t kRowsPerThread = 32;

struct Reducer {
  Reduction reduction;

  __device__ float start() const { return reduction == Reduction::max ? -INFINITY : 0; }
  __device__ float operator()(float a, float b) const {
    return reduction == Reduction::max ? Larger()(a, b) : a + b;
  }
  __device__ float take(float so_far, float x) const {
    return (*this)(so_far, reduction == Reduction::sum_of_squares ? x * x : x);
  }
};

// Results are few, so their dtype can be a flag.
struct Results {
  FloatList list;
  float factor;

  __device__ void store(int64_t at, float value) const { list.set(at, factor * value); }
};

struct Pass {
  int64_t outer;
  int64_t length;
  int64_t inner;
  int64_t piece;
  Divider pieces;

  Pass(const Shape& shape, int64_t piece_length)
      : outer(shape[0]),
        length(shape[1]),
        inner(shape[2]),
        piece(piece_length),
        pieces(ceil_div(length, piece)) {}

  struct Rows {
    int64_t first;
    int64_t count;
  };
  __host__ __device__ int64_t piece_count() const { return outer * pieces.divisor(); }
  __device__ Rows rows_of(int64_t number) const {
    const Divider::Result place = pieces.divide(number);
    const int64_t skipped = place.remainder * piece;
    return {place.quotient * length + skipped, length - skipped < piece ? length - skipped : piece};
  }
};

// `inner` is 1: a team takes a piece of a row, as single elements up to an aligned address, then
// as packs, then as single elements again.
template <class T>
__global__ void reduce_rows(Reducer reducer, Pass pass, Teams teams, const T* x, Results results) {
  constexpr int kWidth = kPackWidth<T>;
  for (const int64_t number : teams.items(pass.piece_count())) {
    const bool exists = number < pass.piece_count();
    const Pass::Rows span = exists ? pass.rows_of(number) : Pass::Rows{};
    const T* first = x + span.first;
    const auto to_boundary =
        static_cast<int64_t>(-reinterpret_cast<uintptr_t>(first) % kPackBytes / sizeof(T));
    const int64_t head = to_boundary < span.count ? to_boundary : span.count;
    const int64_t packs = (span.count - head) / kWidth;
    float total = reducer.start();
#pragma unroll 4
    for (int64_t pack = teams.member(); pack < packs; pack += teams.size) {
      const Pack<T> values = load_pack<kWidth>(first + head + pack * kWidth);
      float of_pack = reducer.start();
#pragma unroll
      for (int i = 0; i < kWidth; ++i) of_pack = reducer.take(of_pack, widen(values[i]));
      total = reducer(total, of_pack);
    }
    for (const int64_t i : teams.parts(span.count - packs * kWidth)) {
      total = reducer.take(total, widen(first[i < head ? i : i + packs * kWidth]));
    }
    total = teams.reduce(total, reducer);
    if (exists && teams.member() == 0) results.store(number, total);
  }
}

// Neighbouring threads take neighbouring packs of columns, and `depth` threads share each.
template <int Width, class T>
__global__ void reduce_columns(Reducer reducer, Pass pass, Divider packs_per_row, int depth,
                               const T* x, Results results) {
  __shared__ float partial[Width][kBlockSize];
  const int thread = static_cast<int>(threadIdx.x);
  const int breadth = kBlockSize / depth;
  const int64_t items = pass.piece_count() * packs_per_row.divisor();
  for (const int64_t tile : block_range(ceil_div(items, breadth))) {
    const int64_t item = tile * breadth + thread % breadth;
    const Divider::Result place = packs_per_row.divide(item);
    const Pass::Rows rows = item < items ? pass.rows_of(place.quotient) : Pass::Rows{};
    const T* column = x + rows.first * pass.inner + place.remainder * Width;
    float totals[Width];
#pragma unroll
    for (int i = 0; i < Width; ++i) totals[i] = reducer.start();
#pragma unroll 4
    for (int64_t row = thread / breadth; row < rows.count; row += depth) {
      const Pack<T, Width> values = load_pack<Width>(column + row * pass.inner);
#pragma unroll
      for (int i = 0; i < Width; ++i) totals[i] = reducer.take(totals[i], widen(values[i]));
    }
#pragma unroll
    for (int i = 0; i < Width; ++i) partial[i][thread] = totals[i];
    __syncthreads();
    // The threads regroup, so that neighbours store neighbouring results.
    for (int column_of_tile = thread; column_of_tile < breadth * Width;
         column_of_tile += kBlockSize) {
      const float* shares = &partial[column_of_tile % Width][column_of_tile / Width];
      float total = shares[0];
      for (int share = 1; share < depth; ++share) total = reducer(total, shares[share * breadth]);
      const int64_t at = tile * breadth * Width + column_of_tile;
      if (at < items * Width) results.store(at, total);
    }
    __syncthreads();
  }
}

// Where a pass leaves its results: in `last` if it is the final one, or else in scratch memory.
template <class Launch>
Array run_pass(const RunContext& c, const Pass& pass, const Array& last, float factor,
               const Launch& launch_into) {
  const Shape shape{pass.outer, pass.pieces.divisor(), pass.inner};
  if (shape.count() == last.shape.count()) {
    launch_into(Results{{last.address, last.dtype}, factor});
    return {last.address, last.dtype, shape};
  }
  const Array partial = Array::float_scratch(c, shape);
  launch_into(Results{{partial.address}, 1});
  return partial;
}

// `x` has three axes.
template <class T>
Array reduce_middle(const RunContext& c, Reducer reducer, const Array& x, const Array& last,
                    float factor) {
  constexpr int kWidth = kPackWidth<T>;
  const int64_t length = x.shape[1];
  const int64_t inner = x.shape[2];
  if (inner == 1) {
    const Pass pass(x.shape, kRowPiece);
    const Teams teams = Teams::for_steps(std::min(length, kRowPiece) / kWidth);
    return run_pass(c, pass, last, factor, [&](const Results& results) {
      launch(c, reduce_rows<T>, blocks_for(c, pass.piece_count(), teams.per_block()), reducer, pass,
             teams, x.data<T>(), results);
    });
  }
  const bool is_packed = inner % kWidth == 0 && can_pack<kWidth>(x.data<T>());
  const auto packs = static_cast<uint64_t>(is_packed ? inner / kWidth : inner);
  const auto depth =
      static_cast<int>(std::min(std::bit_ceil(static_cast<uint64_t>(length) / 4),
                                kBlockSize / std::min<uint64_t>(std::bit_ceil(packs), 16)));
  const Pass pass(x.shape, depth * kRowsPerThread);
  return run_pass(c, pass, last, factor, [&](const Results& results) {
    launch(c, is_packed ? reduce_columns<kWidth, T> : reduce_columns<1, T>,
           blocks_for(c, pass.piece_count() * packs, kBlockSize / depth), reducer, pass,
           Divider(packs), depth, x.data<T>(), results);
  });
}

}  // namespace

void reduce(const RunContext& c, Reduction reduction, const Array& x, const Array& y,
            float factor) {
  const int64_t results = y.shape.count();
  if (results == 0) return;
  Array rest = x;
  const auto reduce_axis = [&](const Shape& three_axes) {
    rest.shape = three_axes;
    do {
      visit_floats(rest.dtype, [&]<class T>(T) {
        rest = reduce_middle<T>(c, Reducer{reduction}, rest, y, factor);
      });
      if (reduction == Reduction::sum_of_squares) reduction = Reduction::sum;
    } while (rest.shape[1] > 1);
  };
  if (x.shape.count() == 0) return reduce_axis({results, 0, 1});
  if (x.shape.count() == results) {
    const bool is_copy =
        x.dtype == y.dtype && factor == 1 && reduction != Reduction::sum_of_squares;
    if (is_copy) return copy_bytes(c, y.address, x.address, results * size_of(y.dtype));
    return reduce_axis({1, 1, results});
  }
  const BroadcastLoops loops({x.shape, y.shape, x.shape});
  Shape sizes = loops.sizes;
  for (int axis = loops.innermost(); axis >= 0; --axis) {
    if (loops.b_strides[axis] != 0) continue;
    reduce_axis({sizes.count(0, axis), sizes[axis], sizes.count(axis + 1)});
    sizes[axis] = 1;
  }
}

}  // namespace opdock::cuda
