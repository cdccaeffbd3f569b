// map_elements, for operands that repeat along some axes.
#pragma once

#include <utility>

#include "elementwise/array.hpp"
#include "opdock/cuda/map.hpp"
#include "shape/loops.hpp"

namespace opdock::cuda {

// The shape has the rank of the result's, and 1 where the operand repeats.
template <class T>
struct Operand {
  explicit Operand(const Array& array) : data(array.data<T>()), shape(array.shape) {}

  const T* data;
  const Shape& shape;
};

template <int Width, class T>
__device__ Pack<T, Width> load_or_repeat(const T* first, int64_t stride) {
  if (stride != 0) return load_pack<Width>(first);
  Pack<T, Width> pack;
  const T value = *first;
#pragma unroll
  for (int i = 0; i < Width; ++i) pack[i] = value;
  return pack;
}

template <int Width, class Function, int... Index, class Out, class... In>
__device__ void broadcast_steps(std::integer_sequence<int, Index...>, const Function& function,
                                const Loops<sizeof...(In)>& loops, int64_t packs, Out* y,
                                const In*... x) {
  for (const int64_t pack : grid_range(packs)) {
    const auto at = loops.offsets(pack * Width);
    store_pack(y + pack * Width,
               map_pack<Out, Width>(
                   function, load_or_repeat<Width>(x + at[Index], loops.inner_stride(Index))...));
  }
  for (const int64_t rest : grid_range(loops.count() - packs * Width)) {
    const auto at = loops.offsets(packs * Width + rest);
    y[packs * Width + rest] = narrow<Out>(function(widen(x[at[Index]])...));
  }
}

template <int Width, class Function, class Out, class... In>
__global__ void broadcast_kernel(Function function, InPlaceGuard guard,
                                 const __grid_constant__ Loops<sizeof...(In)> loops, int64_t packs,
                                 Out* y, const In*... x) {
  if (guard.forbids_writing()) return;
  broadcast_steps<Width>(std::make_integer_sequence<int, sizeof...(In)>(), function, loops, packs,
                         y, x...);
}

template <class Function, class Out, class... In>
void broadcast_map(const RunContext& c, const Function& function, Out* y, const Shape& shape,
                   const Operand<In>&... x) {
  constexpr int kWidth = std::min({kPackWidth<Out>, kPackWidth<In>...});
  if (shape.count() == 0) return;
  Loops<sizeof...(In)> loops;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    loops.add(shape[axis], {(x.shape[axis] == 1 ? 0 : x.shape.count(axis + 1))...});
  }
  // No pack may straddle two passes of the innermost loop.
  const bool packs_fit = loops.rank() == 1 || loops.inner_size() % kWidth == 0;
  const int64_t packs = packs_fit && can_pack<kWidth>(y, x.data...) ? loops.count() / kWidth : 0;
  launch(c, broadcast_kernel<kWidth, Function, Out, In...>,
         blocks_for(c, packs > 0 ? packs : loops.count()), function, InPlaceGuard(c, y, x.data...),
         loops, packs, y, x.data...);
}

// For arrays that are all of one of kFloats.
template <class Function, class... Arrays>
void broadcast_floats(const RunContext& c, const Function& function, const Array& y,
                      const Arrays&... x) {
  visit_floats(y.dtype, [&]<class T>(T) {
    broadcast_map(c, function, y.data<T>(), y.shape, Operand<T>(x)...);
  });
}

}  // namespace opdock::cuda
