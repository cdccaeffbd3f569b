// Elementwise functions of tensors of one size. `function` is a plain struct with a __device__
// call operator, which gets short floats as float. The output may be one of the inputs, and
// then stays as it is after a fault.
#pragma once

#include "opdock/cuda/fault.hpp"
#include "opdock/cuda/numbers.hpp"
#include "opdock/cuda/pack.hpp"
#include "opdock/cuda/ranges.hpp"

namespace opdock::cuda {

template <class Out, int Width, class Function, class... In>
__device__ Pack<Out, Width> map_pack(const Function& function, const Pack<In, Width>&... packs) {
  Pack<Out, Width> result;
#pragma unroll
  for (int i = 0; i < Width; ++i) result[i] = narrow<Out>(function(widen(packs[i])...));
  return result;
}

// The first `packs` packs, then what is left element by element.
template <int Width, class Function, class Out, class... In>
__global__ void map_kernel(Function function, InPlaceGuard guard, int64_t count, int64_t packs,
                           Out* y, const In*... x) {
  if (guard.forbids_writing()) return;
  for (const int64_t pack : grid_range(packs)) {
    const int64_t i = pack * Width;
    store_pack(y + i, map_pack<Out, Width>(function, load_pack<Width>(x + i)...));
  }
  for (const int64_t rest : grid_range(count - packs * Width)) {
    const int64_t i = packs * Width + rest;
    y[i] = narrow<Out>(function(widen(x[i])...));
  }
}

// y[i] = function(x[i]...)
template <class Function, class Out, class... In>
void map_elements(const RunContext& c, const Function& function, int64_t count, Out* y,
                  const In*... x) {
  constexpr int kWidth = std::min({kPackWidth<Out>, kPackWidth<In>...});
  const int64_t packs = can_pack<kWidth>(y, x...) ? count / kWidth : 0;
  launch(c, map_kernel<kWidth, Function, Out, In...>, blocks_for(c, packs > 0 ? packs : count),
         function, InPlaceGuard(c, y, x...), count, packs, y, x...);
}

// Output 0 from the inputs numbered `Inputs`, all of one of kFloats.
template <int... Inputs, class Function>
void map_floats(const RunContext& c, const Function& function) {
  visit_floats(c.output(0).dtype(), [&]<class T>(T) {
    map_elements(c, function, c.output(0).count(), out<T>(c, 0), in<T>(c, Inputs)...);
  });
}

}  // namespace opdock::cuda
