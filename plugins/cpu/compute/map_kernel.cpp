#include "compute/map_kernel.hpp"

namespace opdock::cpu {

void MapRunner::run(const RunContext& c) const {
  const float* first = c.input(0).data<float>();
  const float* second = c.in<float>(1);
  if (choice_.swaps_inputs) std::swap(first, second);
  const MutableTensor output = c.output(0);
  parallel_map(c, choice_.loop, choice_.scalars, {first, second}, {output.data<float>()},
               output.count());
}

}  // namespace opdock::cpu
