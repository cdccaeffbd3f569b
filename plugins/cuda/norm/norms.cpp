// LayerNorm, RMSNorm, InstanceNorm and their gradients.
#include "norm/rows.hpp"
#include "opdock/cuda/registry.hpp"
#include "opdock/standard/channels.hpp"
#include "opdock/standard/rows.hpp"
#include "shape/strided_copy.hpp"

namespace opdock::cuda {
namespace {

// Without elements, statistics and sums are 0.
bool clears_if_empty(const RunContext& c) {
  if (c.input(0).count() > 0) return false;
  for (int o = 0; o < c.output_count(); ++o)
    clear_bytes(c, address_of(c.output(o)), c.output(o).byte_size());
  return true;
}

class LastAxes {
 public:
  explicit LastAxes(const KernelSetup& setup)
      : epsilon(setup.real("epsilon")), axis_(setup.integer("axis")) {}

 protected:
  Array as_rows(const Tensor& tensor) const {
    const Rows rows = Rows::from(axis_, tensor.shape());
    return Array::of(tensor, {rows.count, rows.width});
  }

  const float epsilon;

 private:
  int64_t axis_;
};

struct LayerNorm : LastAxes {
  using LastAxes::LastAxes;
  void run(const RunContext& c) const {
    clears_if_empty(c);  // the means; the deviations follow
    const RowNorm norm{.epsilon = epsilon,
                       .scale = FloatList::input(c, 1),
                       .bias = FloatList::input(c, 2),
                       .means = FloatList::output(c, 1),
                       .deviations = FloatList::output(c, 2)};
    normalise_rows(c, norm, as_rows(c.input(0)), as_rows(c.output(0)));
  }
};

// dY, Y, mean, std, X, gamma
struct LayerNormGradient : LastAxes {
  using LastAxes::LastAxes;
  void run(const RunContext& c) const {
    if (clears_if_empty(c)) return;
    const RowNorm norm{
        .epsilon = epsilon, .scale = FloatList::input(c, 5), .deviations = FloatList::input(c, 3)};
    differentiate_rows(c, norm, as_rows(c.input(4)), as_rows(c.input(0)), as_rows(c.output(0)),
                       FloatList::output(c, 1), FloatList::output(c, 2));
  }
};

struct RmsNorm : LastAxes {
  using LastAxes::LastAxes;
  void run(const RunContext& c) const {
    const RowNorm norm{.epsilon = epsilon, .is_centred = false, .scale = FloatList::input(c, 1)};
    normalise_rows(c, norm, as_rows(c.input(0)), as_rows(c.output(0)));
  }
};

// Each plane is a row. Images with their channels last are turned in scratch memory.
class Planes {
 public:
  explicit Planes(const KernelSetup& setup)
      : epsilon_(setup.real("epsilon")), order_(order_of(setup)) {}

 protected:
  RowNorm norm(const RunContext& c) const {
    return {.epsilon = epsilon_, .channels = c.input(1).count(), .scale = FloatList::input(c, 1)};
  }
  Array room_for(const RunContext& c, const Tensor& images) const {
    const ImageShape shape = ImageShape::of(images.shape(), order_);
    Array rows = Array::of(images, {shape.batch * shape.channels, shape.extent.count()});
    if (order_ == Order::nhwc) rows.address = scratch<std::byte>(c, images.byte_size());
    return rows;
  }
  Array read(const RunContext& c, const Tensor& images) const {
    const Array rows = room_for(c, images);
    if (order_ == Order::nhwc)
      switch_order(c, images.dtype(), ImageShape::of(images.shape(), order_), Order::nhwc,
                   address_of(images), rows.address);
    return rows;
  }
  void write(const RunContext& c, const Array& rows, const MutableTensor& images) const {
    if (order_ == Order::nhwc)
      switch_order(c, images.dtype(), ImageShape::of(images.shape(), order_), Order::nchw,
                   rows.address, address_of(images));
  }

 private:
  float epsilon_;
  Order order_;
};

struct InstanceNorm : Planes {
  using Planes::Planes;
  void run(const RunContext& c) const {
    if (clears_if_empty(c)) return;
    RowNorm settings = norm(c);
    settings.bias = FloatList::input(c, 2);
    settings.means = FloatList::output(c, 1);
    settings.inverse_deviations = FloatList::output(c, 2);
    // In place, the guard then keeps the elements as they are after a fault.
    const Array x = read(c, c.input(0));
    const Array y = x.address == address_of(c.input(0)) ? room_for(c, c.output(0)) : x;
    normalise_rows(c, settings, x, y);
    write(c, y, c.output(0));
  }
};

// X, scale, bias, dY
struct InstanceNormGradient : Planes {
  using Planes::Planes;
  void run(const RunContext& c) const {
    if (clears_if_empty(c)) return;
    const Array dx = room_for(c, c.output(0));
    differentiate_rows(c, norm(c), read(c, c.input(0)), read(c, c.input(3)), dx,
                       FloatList::output(c, 1), FloatList::output(c, 2));
    write(c, dx, c.output(0));
  }
};

}  // namespace

void add_norms(Registry& r) {
  add_kernel<LayerNorm>(r, "LayerNorm", {kFloats}).capturable();
  add_kernel<LayerNormGradient>(r, "LayerNormGradient", {kFloats}).capturable();
  add_kernel<InstanceNorm>(r, "InstanceNorm", {kFloats}).capturable();
  add_kernel<InstanceNormGradient>(r, "InstanceNormGradient", {kFloats}).capturable();
  for (const DType dtype : kEachFloat) add_kernel<RmsNorm>(r, "RMSNorm@2", {dtype}).capturable();
}

}  // namespace opdock::cuda
