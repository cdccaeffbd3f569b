#include "compute/arrays.hpp"

#include <utility>

namespace opdock::opencl {
namespace {

constexpr KernelName kMapKernel{"map.cl", "map"};
constexpr KernelName kReduceKernel{"reduce.cl", "reduce"};
constexpr KernelName kCopyKernel{"elements.cl", "copy_strided"};

// The outermost first.
using Loops = std::vector<Loop>;

// Adds an innermost loop, or merges it into the last one if every operand just runs on.
void add_loop(Loops& loops, Loop inner) {
  if (inner.size == 1) return;
  if (!loops.empty() && loops.back().a == inner.size * inner.a &&
      loops.back().b == inner.size * inner.b && loops.back().c == inner.size * inner.c) {
    inner.size *= loops.back().size;
    loops.pop_back();
  }
  loops.push_back(inner);
}

Loops broadcast_loops(const Shape& result, std::initializer_list<Shape> operands) {
  Loops loops;
  for (int axis = 0; axis < result.rank(); ++axis) {
    std::array<int64_t, 3> strides{};
    std::ranges::transform(operands, strides.begin(), [axis](const Shape& shape) {
      return shape.rank() == 0 || shape[axis] == 1 ? 0 : shape.count(axis + 1);
    });
    add_loop(loops, {result[axis], strides[0], strides[1], strides[2]});
  }
  return loops;
}

WalkArguments walk_of(const Run& c, Loops loops) {
  const int64_t rank = std::ssize(loops);
  std::ranges::reverse(loops);
  loops.resize(std::max<int64_t>(rank, kInnerLoops));
  const Memory outer = rank > kInnerLoops ? c.scratch<Loop>(rank - kInnerLoops) : Memory{};
  for (int64_t i = kInnerLoops; i < rank; ++i) {
    const int64_t offset = (i - kInnerLoops) * int64_t{sizeof(Loop)};
    c.fill({outer.buffer, outer.offset + offset}, 1, &loops[i], sizeof(Loop));
  }
  return {{rank, loops[0], loops[1], loops[2], loops[3]}, outer};
}

}  // namespace

WalkArguments broadcast_walk(const Run& c, const Shape& result,
                             std::initializer_list<Shape> operands) {
  return walk_of(c, broadcast_loops(result, operands));
}

void map(const Run& c, const MapFunction& applied, int64_t count, Memory y, Memory a, Memory b,
         Memory third) {
  const Shape all{count};
  map(c, applied, all, y, {a, all}, {b, all}, {third, all});
}

void map(const Run& c, const MapFunction& applied, const Shape& result, Memory y, const Operand& a,
         const Operand& b, const Operand& third) {
  const int64_t count = result.count();
  const auto [walk, outer_loops] = broadcast_walk(c, result, {a.shape, b.shape, third.shape});
  c.launch(kMapKernel, count,
           {applied.function, applied.s, applied.t, count, walk, outer_loops, a.memory, b.memory,
            third.memory, y});
}

// Long lines are cut into parts, by their length alone, so that sums do not depend on the rest.
void reduce(const Run& c, Reduction reduction, const MiddleAxis& axis, Memory x, Memory y,
            float scale, Memory factors) {
  constexpr int64_t kSpan = 2048;
  const int64_t parts = std::max<int64_t>(ceil_div(axis.length, kSpan), 1);
  const int64_t results = axis.outer * parts * axis.inner;
  const Memory partial = parts == 1 ? y : c.scratch<float>(results);
  // Teams that interleave stay small, so that many neighbouring columns are read together.
  const int64_t terms = axis.inner > 1 ? std::min<int64_t>(axis.length, 64) : axis.length;
  c.launch(kReduceKernel, Teams{results, terms},
           {reduction, axis.length, axis.inner, parts, kSpan, parts == 1 ? scale : 1.0F, x, factors,
            partial});
  if (parts > 1) reduce(c, reduction, {axis.outer, parts, axis.inner}, partial, y, scale);
}

void reduce(const Run& c, Reduction reduction, const Operand& from, const Operand& to,
            float scale) {
  const int64_t results = to.shape.count();
  if (from.shape.count() == 0) return reduce(c, reduction, {results, 0}, {}, to.memory);
  if (from.shape.count() == results) {
    return map(c, {kScale, scale}, results, to.memory, from.memory);
  }
  const Loops loops = broadcast_loops(from.shape, {to.shape});
  Shape sizes;
  for (const Loop& loop : loops) sizes.append(loop.size);
  Memory source = from.memory;
  for (int axis = sizes.rank() - 1; axis >= 0; --axis) {
    if (loops[axis].a != 0) continue;
    const int64_t length = std::exchange(sizes[axis], 1);
    const bool is_last = sizes.count() == results;
    const Memory next = is_last ? to.memory : c.scratch<float>(sizes.count());
    reduce(c, reduction, {sizes.count(0, axis), length, sizes.count(axis + 1)}, source, next,
           is_last ? scale : 1);
    source = next;
  }
}

Strided Strided::contiguous(Memory memory, const Shape& sizes) {
  Shape strides;
  for (int axis = 0; axis < sizes.rank(); ++axis) strides.append(sizes.count(axis + 1));
  return {memory, strides};
}

void copy_strided(const Run& c, const Shape& sizes, DType dtype, const Strided& source,
                  const Strided& target) {
  Loops loops;
  for (int axis = 0; axis < sizes.rank(); ++axis)
    add_loop(loops, {sizes[axis], source.strides[axis], target.strides[axis], 0});
  const auto [walk, outer_loops] = walk_of(c, std::move(loops));
  const int64_t count = sizes.count();
  c.launch(
      kCopyKernel, count,
      {count, walk, outer_loops, static_cast<int>(size_of(dtype)), source.memory, target.memory});
}

}  // namespace opdock::opencl
