#include "opdock/cuda/ranges.hpp"
#include "opdock/cuda/registry.hpp"

namespace opdock::cuda {
namespace {

template <class T>
__global__ void count_up_kernel(T start, T step, int64_t count, T* y) {
  using Exact = std::conditional_t<std::is_integral_v<T>, uint64_t, double>;
  for (const int64_t i : grid_range(count))
    y[i] = static_cast<T>(static_cast<Exact>(start) +
                          static_cast<Exact>(i) * static_cast<Exact>(step));
}

// Inference reads the three inputs, so they are in the CPU's memory.
void count_up(const RunContext& c) {
  const int64_t count = c.output(0).count();
  visit_among<float, double, int32_t, int64_t>(c.output(0).dtype(), [&]<class T>(T) {
    launch(c, count_up_kernel<T>, blocks_for(c, count), *c.in<T>(0), *c.in<T>(2), count,
           out<T>(c, 0));
  });
}

}  // namespace

void add_range(Registry& r) {
  add_kernel<count_up>(r, "Range@2", {kFloat32 | kFloat64 | kIndex}).capturable();
}

}  // namespace opdock::cuda
