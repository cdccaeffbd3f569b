#include "conv/pooling.hpp"

#include "conv/engines.hpp"
#include "cudnn/layers.hpp"

namespace opdock::cuda {
namespace {

class CudnnPool : PoolKernel {
 public:
  explicit CudnnPool(const KernelSetup& setup) : PoolKernel(setup), order_(order_of(setup)) {
    // cuDNN gives a window's gradient to one of its maxima, and the operator to each.
    if (is_gradient() && is_max()) decline("cuDNN gives the gradient to only one of equal maxima");
    const Window window = settings().over(setup.input(0).shape()).window;
    if (window.product(&WindowAxis::size) != kUnknown && !can_pool(window)) {
      decline("cuDNN pads both ends of an axis alike, by less than the window, and rounds down");
    }
  }

  void run(const RunContext& c) {
    if (try_cudnn(c)) return;
    hand_over_.note(c, "cuDNN cannot pool tensors of these sizes or addresses");
    PoolKernel::run(c);
  }

 private:
  bool try_cudnn(const RunContext& c) {
    const Tensor from = c.input(c.input_count() - 1);
    const Tensor to = c.output(0);
    if (from.dtype() != to.dtype() || !can_address({from, to})) return false;
    const Shape x = c.input(0).shape();
    const Pooling* d = cache_.find(x, {}, [&] {
      return Pooling::describe(settings().over(x), ImageShape::of(x, order_), order_, to.dtype(),
                               is_max());
    });
    if (d == nullptr) return false;
    const void* source = address_of(from);
    void* target = address_of(to);
    // X and Y may not be on the device. An average does not read them, so dX and dY stand in.
    return is_supported(
        is_gradient()
            ? cudnnPoolingBackward(cudnn_of(c), d->pool, &kOne, d->y, source, d->y, source, d->x,
                                   target, &kZero, d->x, target)
            : cudnnPoolingForward(cudnn_of(c), d->pool, &kOne, d->x, source, &kZero, d->y, target),
        "pool");
  }

  Order order_;
  ShapeCache<Pooling> cache_;
  HandOver hand_over_;
};

}  // namespace

// Not by default: cuDNN 9 deprecates these calls, and the plugin's own kernels take every geometry.
void add_cudnn_pooling(Registry& r) {
  for (const char* type : kPoolOperators)
    add_to_engine<CudnnPool>(r, kCudnnOnRequest, type, {kFloat32 | kFloat16});
}

}  // namespace opdock::cuda
