#include "compute/bias.hpp"
#include "compute/channel_sums.hpp"
#include "compute/float_list.hpp"

namespace opdock::cuda {
namespace {

template <class T>
struct Element {
  const T* data;
  __device__ float operator()(int64_t, int64_t offset) const { return widen(data[offset]); }
};

struct Store {
  FloatList sums;
  __device__ void operator()(int64_t position, float sum) const { sums.set(position, sum); }
};

}  // namespace

void sum_bias_gradient(const RunContext& c, const ChannelLayout& layout, const Tensor& dy,
                       const MutableTensor& db) {
  visit_floats(dy.dtype(), [&]<class T>(T) {
    sum_channels<float>(c, layout, Element<T>{device_data<T>(dy)}, Store{FloatList::of(db)});
  });
}

void sum_slices(const RunContext& c, const float* slices, int64_t count, const MutableTensor& sum) {
  launch(c, sum_slices_kernel<float, Store>, blocks_for(c, sum.count()), slices, count, sum.count(),
         Store{FloatList::of(sum)});
}

}  // namespace opdock::cuda
