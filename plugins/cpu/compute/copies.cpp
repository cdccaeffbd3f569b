// A strided copy is cut into tiles of two axes, whose elements are the longest contiguous runs.
#include "compute/copies.hpp"

#include "compute/parallel.hpp"
#include "simd/interleave.hpp"

namespace opdock::cpu {
namespace {

constexpr int64_t kTileBytes = 16384;
constexpr int64_t kTurnedSide = 64;
constexpr int64_t kLeastTileSide = 4;

struct CopyAxis {
  int64_t size = 1;
  int64_t source = 0;  // strides in bytes
  int64_t target = 0;
};

// The axes that are left when neighbours are merged, and the contiguous run is taken off.
struct CopyLoops {
  std::array<CopyAxis, kMaxRank> axes;
  int rank = 0;
  int64_t run;

  CopyLoops(const Shape& sizes, int64_t element_size, const Shape& source, const Shape& target)
      : run(element_size) {
    for (int i = 0; i < sizes.rank(); ++i) {
      if (sizes[i] == 1) continue;
      CopyAxis axis{sizes[i], source[i] * element_size, target[i] * element_size};
      if (rank > 0 && axes[rank - 1].source == axis.size * axis.source &&
          axes[rank - 1].target == axis.size * axis.target)
        axis.size *= axes[--rank].size;
      axes[rank++] = axis;
    }
    if (rank > 0 && axes[rank - 1].source == run && axes[rank - 1].target == run)
      run *= axes[--rank].size;
  }

  // The target's densest axis. A very short one gives way to the next, unless it is interleaved
  // with the source's densest.
  int across() const {
    const int last = rank - 1;
    return last >= 2 && axes[last].size < kLeastTileSide && run < 64 && axes[last].source > run &&
                   axes[last - 1].source != run
               ? last - 1
               : last;
  }

  CopyAxis take(int index) {
    if (index < 0) return {};
    const CopyAxis axis = axes[index];
    std::copy(axes.begin() + index + 1, axes.begin() + rank--, axes.begin() + index);
    return axis;
  }

  // The axis along which the source is densest, if that is not `across`; otherwise -1. A very
  // short one would make tiny tiles, so it counts only where `across` goes on from it.
  int denser_than(const CopyAxis& across) const {
    int best = -1;
    for (int i = 0; i < rank; ++i) {
      if (axes[i].size < kLeastTileSide && axes[i].size * axes[i].source != across.source) continue;
      if (axes[i].source != 0 && axes[i].source < (best < 0 ? across : axes[best]).source) best = i;
    }
    return best;
  }
};

constexpr int64_t kPatternBytes = 32;
// So many pay for the call of a vector loop.
constexpr int64_t kLeastVectorBytes = 256;

// Writes each row's one run all along it, from a pattern that stays in registers.
template <int64_t Run>
void repeat_runs(const std::byte* source, std::byte* target, const CopyAxis& down, int64_t bytes) {
  if (bytes >= kLeastVectorBytes) {
    constexpr uint64_t kOnesOfRuns = UINT64_MAX / (UINT64_MAX >> (64 - 8 * Run));
    const auto repeat = arithmetic_loops().repeat;
    for (int64_t row = 0; row < down.size; ++row, source += down.source, target += down.target) {
      uint64_t run = 0;
      std::memcpy(&run, source, Run);
      repeat(run * kOnesOfRuns, Run, target, bytes);
    }
    return;
  }
  for (int64_t row = 0; row < down.size; ++row, source += down.source, target += down.target) {
    std::byte pattern[kPatternBytes];
#pragma GCC unroll 32
    for (int64_t at = 0; at < kPatternBytes; at += Run) std::memcpy(pattern + at, source, Run);
    for (int64_t at = 0; at < bytes - kPatternBytes; at += kPatternBytes)
      std::memcpy(target + at, pattern, kPatternBytes);
    std::memcpy(target + bytes - kPatternBytes, pattern, kPatternBytes);
  }
}

void copy_tile(const std::byte* source, std::byte* target, CopyAxis down, CopyAxis across,
               int64_t run) {
  constexpr int64_t kWord = sizeof(float);
  if (run == kWord && down.source == kWord && across.target == kWord && across.source != 0 &&
      (across.source | down.target) % kWord == 0 &&
      (reinterpret_cast<uintptr_t>(source) | reinterpret_cast<uintptr_t>(target)) % kWord == 0) {
    return transpose_matrix(reinterpret_cast<const float*>(source), across.source / kWord,
                            across.size, down.size, reinterpret_cast<float*>(target),
                            down.target / kWord);
  }
  if (const int64_t bytes = across.size * run;
      across.source == 0 && across.target == run && bytes >= kPatternBytes) {
    if (run == 1) return repeat_runs<1>(source, target, down, bytes);
    if (run == 2) return repeat_runs<2>(source, target, down, bytes);
    if (run == 4) return repeat_runs<4>(source, target, down, bytes);
    if (run == 8) return repeat_runs<8>(source, target, down, bytes);
  }
  // The tile stays in the cache, so the inner loop may as well be the long one.
  if (across.size < 16 && down.size > across.size) std::swap(down, across);
  with_copy_of(run, [=](const auto copy) {
    for (int64_t row = 0; row < down.size; ++row) {
      const std::byte* from = source + row * down.source;
      std::byte* to = target + row * down.target;
#pragma GCC unroll 4
      for (int64_t i = 0; i < across.size; ++i)
        copy(from + i * across.source, to + i * across.target);
    }
  });
}

}  // namespace

Shape strides_of(const Shape& shape) {
  Shape strides = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) strides[axis] = shape.count(axis + 1);
  return strides;
}

void copy_strided(const RunContext& c, const Shape& sizes, int64_t element_size,
                  const Strided<const std::byte>& source, const Strided<std::byte>& target) {
  if (sizes.count() == 0) return;
  CopyLoops loops(sizes, element_size, source.strides, target.strides);
  const int64_t run = loops.run;
  if (loops.rank == 0) return parallel_copy(c, source.data, target.data, run);
  const CopyAxis across = loops.take(loops.across());
  const int turned = run < 64 ? loops.denser_than(across) : -1;
  const CopyAxis down = loops.take(turned >= 0 ? turned : loops.rank - 1);
  const int64_t runs = std::max<int64_t>(kTileBytes / run, 1);
  const int64_t columns =
      std::min(across.size, turned >= 0 ? runs / std::min(down.size, kTurnedSide) : runs);
  const int64_t rows = std::min(down.size, runs / columns);

  // The two axes of tiles come last among the loops.
  auto& axes = loops.axes;
  const int last = loops.rank + 1;
  axes[last - 1] = {ceil_div(down.size, rows), rows * down.source, rows * down.target};
  axes[last] = {ceil_div(across.size, columns), columns * across.source, columns * across.target};
  int64_t tiles = 1;
  for (int i = 0; i <= last; ++i) tiles *= axes[i].size;

  // Copies `size` bytes of each run, from `start` on.
  const auto copy_tiles = [&](int64_t begin, int64_t end, int64_t start, int64_t size) {
    std::array<int64_t, kMaxRank> at{};
    for (int64_t i = last, rest = begin; rest > 0; rest /= axes[i--].size)
      at[i] = rest % axes[i].size;
    for (int64_t tile = begin; tile < end; ++tile) {
      const std::byte* from = source.data + start;
      std::byte* to = target.data + start;
      for (int i = 0; i <= last; ++i) from += at[i] * axes[i].source, to += at[i] * axes[i].target;
      const int64_t height = std::min(rows, down.size - at[last - 1] * rows);
      const int64_t width = std::min(columns, across.size - at[last] * columns);
      copy_tile(from, to, {height, down.source, down.target}, {width, across.source, across.target},
                size);
      for (int i = last; i >= 0 && ++at[i] == axes[i].size; --i) at[i] = 0;
    }
  };
  // A few long runs would leave threads idle, so those are cut too.
  if (const int64_t pieces = run / (8 * kGrain); pieces > 1) {
    const int64_t size = round_up(ceil_div(run, pieces), 64);
    const int64_t count = ceil_div(run, size);
    return c.parallel_for(tiles * count, 1, [&](int64_t task, int64_t) {
      const int64_t start = task % count * size;
      copy_tiles(task / count, task / count + 1, start, std::min(size, run - start));
    });
  }
  c.parallel_for(tiles, rows_per_piece(rows * columns * run / 8),
                 [&](int64_t begin, int64_t end) { copy_tiles(begin, end, 0, run); });
}

void swap_middle_axes(const RunContext& c, const float* source, const Shape& sizes, float* target) {
  const Shape swapped{sizes[0], sizes[2], sizes[1], sizes[3]};
  const Shape from = strides_of(sizes);
  copy_strided(c, swapped, sizeof(float),
               {reinterpret_cast<const std::byte*>(source), {from[0], from[2], from[1], from[3]}},
               {reinterpret_cast<std::byte*>(target), strides_of(swapped)});
}

}  // namespace opdock::cpu
