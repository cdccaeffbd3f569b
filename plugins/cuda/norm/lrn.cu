// Local response normalization. A thread takes an element, and walks over its nearby channels.
#include "opdock/cuda/divider.hpp"
#include "opdock/cuda/numbers.hpp"
#include "opdock/cuda/ranges.hpp"
#include "opdock/cuda/registry.hpp"
#include "opdock/standard/channels.hpp"

namespace opdock::cuda {
namespace {

struct Response {
  int64_t reach;
  float bias;
  float weight;  // of each square
  float beta;
  Divider inner;
  Divider channels;

  template <class Term>
  __device__ float sum_nearby(int64_t at, const Term& term) const {
    const int64_t channel = channels.divide(inner.divide(at).quotient).remainder;
    const int64_t last = min(reach, channels.divisor() - 1 - channel);
    float sum = 0;
    for (int64_t step = -min(reach, channel); step <= last; ++step)
      sum += term(at + step * inner.divisor());
    return sum;
  }
  template <class T>
  __device__ float scale(const T* x, int64_t at) const {
    return bias + weight * sum_nearby(at, [&](int64_t i) { return widen(x[i]) * widen(x[i]); });
  }
};

template <class T>
__global__ void lrn_kernel(Response response, int64_t count, const T* x, T* y, T* scales) {
  for (const int64_t at : grid_range(count)) {
    const float scale = response.scale(x, at);
    if (y != nullptr) y[at] = narrow<T>(widen(x[at]) * powf(scale, -response.beta));
    if (scales != nullptr) scales[at] = narrow<T>(scale);
  }
}

// What each output's gradient sends back through its scale.
template <class T>
__global__ void lrn_terms_kernel(Response response, int64_t count, const T* x, const T* y,
                                 const T* dy, float* terms) {
  for (const int64_t at : grid_range(count))
    terms[at] = widen(dy[at]) * widen(y[at]) / response.scale(x, at);
}

template <class T>
__global__ void lrn_gradient_kernel(Response response, int64_t count, const T* x, const T* dy,
                                    const float* terms, T* dx) {
  for (const int64_t at : grid_range(count)) {
    const float nearby = response.sum_nearby(at, [&](int64_t i) { return terms[i]; });
    dx[at] = narrow<T>(widen(dy[at]) * powf(response.scale(x, at), -response.beta) -
                       2 * response.weight * response.beta * widen(x[at]) * nearby);
  }
}

// The gradient takes X, Y and dY.
class Lrn {
 public:
  explicit Lrn(const KernelSetup& setup)
      : order_(order_of(setup)),
        settings_{setup.integer("size") / 2, setup.real("bias"),
                  setup.real("alpha") / static_cast<float>(setup.integer("size")),
                  setup.real("beta")} {}

  void run(const RunContext& c) const {
    const ChannelLayout layout = ChannelLayout::of(c.input(0).shape(), order_);
    Response response = settings_;
    response.inner = Divider(layout.inner);
    response.channels = Divider(layout.channels);
    const int64_t count = c.input(0).count();
    const unsigned blocks = blocks_for(c, count);
    visit_floats(c.input(0).dtype(), [&]<class T>(T) {
      const T* x = in<T>(c, 0);
      if (c.input_count() == 1)
        return launch(c, lrn_kernel<T>, blocks, response, count, x, out<T>(c, 0), out<T>(c, 1));
      auto* terms = scratch<float>(c, count);
      launch(c, lrn_terms_kernel<T>, blocks, response, count, x, in<T>(c, 1), in<T>(c, 2), terms);
      launch(c, lrn_gradient_kernel<T>, blocks, response, count, x, in<T>(c, 2), terms,
             out<T>(c, 0));
    });
  }

 private:
  Order order_;
  Response settings_;
};

}  // namespace

void add_lrn(Registry& r) {
  add_kernel<Lrn>(r, "LRN", {kFloats}).skips_unread_outputs().capturable();
  add_kernel<Lrn>(r, "LRNGradient", {kFloats}).capturable();
}

}  // namespace opdock::cuda
